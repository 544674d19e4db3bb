"""Example conflicts, made from a policy's own names and thresholds.

    callers -> requests -> conflicts

`check`, `diff`, `signoff` and `drill` all draw on them. Nothing here is random.
"""
