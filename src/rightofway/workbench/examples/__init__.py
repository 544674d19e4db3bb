"""Example conflicts, made from a policy's own names and thresholds.

    clues -> requests -> conflicts -> playing

`check`, `diff`, `signoff` and `drill` all draw on them. Nothing here is random.
"""
