import pytest

from support.serving import POLICY, Served


@pytest.fixture
def served(open_row):
    with Served(open_row(POLICY)) as running:
        yield running


@pytest.fixture
def simulated(simulate):
    """A server whose store's clock the test can move, with `advance`."""
    row = simulate(POLICY)
    with Served(row) as running:
        running.advance = lambda span: row.submit({"op": "inbox", "person": "dana", "after": span})
        yield running
