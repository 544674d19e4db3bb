"""One handler for each kind of request. `state/handler.py` says what a handler provides.

A kind's folder has `state.py` (what a step sees), `sql.py` (loading and saving it) and `decide.py`
(its rules). A kind with few rules is one module. No handler imports another.
"""
