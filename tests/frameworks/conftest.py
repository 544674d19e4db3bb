import pytest

from support.frameworks import POLICY


@pytest.fixture
def backend():
    """These doors add nothing that a back end could change."""
    return "sqlite"


@pytest.fixture
def row(open_row):
    return open_row(POLICY)
