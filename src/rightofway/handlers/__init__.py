"""The kinds of request. Each is `locks`, `load` and a pure `step`, and imports no other."""
