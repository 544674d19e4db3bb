"""In each framework, an observed call runs where enforcing would refuse it or pause the run."""

import pytest

from support.frameworks import LARGE, POLICY, RIGS, SMALL, make_rig, refunding


@pytest.mark.parametrize("framework", RIGS)
def test_a_duplicate_a_denial_and_a_large_refund_all_run(framework, open_row, tmp_path):
    row, sent = open_row(POLICY.replace("scope:\n", "scope:\n  mode: observe\n")), []

    def refund(order: int, amount: str, note: str = "none") -> str:
        """Refunds an order."""
        sent.append(order)
        return "sent"

    for number, call in enumerate([SMALL, SMALL, {**SMALL, "order": 13}, {**LARGE, "order": 2}]):
        rig = make_rig(framework, row.agent("support"), refund, refunding(), tmp_path)
        assert rig.start(call, f"thread-{number}").told == "sent"
    observed = row.report().observed
    assert sent == [1, 1, 13, 2]
    assert (observed.duplicates.count, observed.denials.count, observed.reviews.count) == (1, 1, 1)
