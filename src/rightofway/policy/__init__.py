"""The policy file: loading it, its conditions and its ladders. Nothing here needs a store."""
