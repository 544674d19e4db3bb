"""`rightofway demo`: the same work by real processes, without rightofway and with it."""
