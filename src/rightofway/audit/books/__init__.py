"""An account's books beside its bank's: reading the files, and matching their lines."""
