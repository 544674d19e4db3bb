"""The evidence for docs/guarantees.md. `python -m proof`, in `tests`, runs it at full length."""
