"""What the kinds share: stored requests, the ledger, reviews, gates and instructions."""
