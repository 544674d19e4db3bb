"""Every request takes one path, whoever sent it and whatever shares its commit."""

import pytest

from rightofway import StoreError
from rightofway.access.calls import Submission
from rightofway.engine.jobs import Job
from support.serving import POLICY, payment


def test_local_and_remote_callers_share_a_commit_and_keep_their_own_rules(open_row, monkeypatch):
    row = open_row(POLICY)
    engine, opened = row.engine, []
    token = row.tokens.find(row.tokens.create(agent="billing"))
    engine.localize = lambda resource: resource.replace("here", "there")
    begin = engine.store.transaction
    monkeypatch.setattr(engine.store, "transaction", lambda locks: opened.append(1) or begin(locks))

    local, remote, impostor = engine.submit_many(
        [
            Job({**payment("a", resource="invoice:here"), "agent": "billing"}),
            Submission(payment("b", resource="invoice:here"), token),
            Submission({**payment("c"), "agent": "treasury"}, token),
        ]
    )

    assert (local.status, local.resource) == ("granted", "invoice:there")
    assert (remote.status, remote.resource) == ("granted", "invoice:here")
    assert (impostor.status, len(opened)) == ("denied", 1)


def test_one_request_raises_the_error_that_a_group_returns(open_row):
    row = open_row(POLICY)
    row.close()
    with pytest.raises(StoreError):
        row.engine.submit({**payment("a"), "agent": "billing"})
