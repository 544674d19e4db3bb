"""Whole sessions of the real coding agents, against a scripted model. They are run by hand."""
