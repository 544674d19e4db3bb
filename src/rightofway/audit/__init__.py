"""Tools that read the log after a policy has run: search, explanations, replay and reports."""
