"""Generated clients name their types after the OpenAPI schemas, so the names must not change."""

import re

from rightofway.server.openapi import document
from rightofway.values.json_values import to_json

PUBLISHED = """
Act Approve Assign Balance Begin Book Bookings Calibrate Cancel Claim Claims Correct Decision Defer
Deposit Erase FieldOutcome Finish Get Handoff History Inbox Instruct LimitUse Observation Option
Party PastWait Propose Proposed Recall Reject Release Remember Renew Request Reverse ReviewRef
Reviewed Rival Slot Standing Status Token Update Writeup
"""


def test_published_schemas_keep_their_names():
    schemas = document()["components"]["schemas"]
    assert set(PUBLISHED.split()) <= schemas.keys()
    assert set(re.findall(r"#/components/schemas/(\w+)", to_json(document()))) <= schemas.keys()
    assert {"status", "reviews", "available"} <= schemas["Decision"]["properties"].keys()
