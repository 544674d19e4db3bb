"""Amounts, times, names and JSON values: what every layer above is made of."""
