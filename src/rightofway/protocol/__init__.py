"""Typed requests and decisions: what every door sends and gets back."""
