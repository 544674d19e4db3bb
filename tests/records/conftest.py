import pytest

from support.records import POLICY, Desk


@pytest.fixture
def desk(simulate):
    return Desk(simulate(POLICY))
