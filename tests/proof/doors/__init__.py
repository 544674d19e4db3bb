"""Seeded runs from above the doors: real frameworks, careless callers and a fake bank."""
