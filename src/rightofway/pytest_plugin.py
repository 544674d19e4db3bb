"""Fixtures for pytest, which loads this module in every project where rightofway is installed.

The library itself is imported only when a test asks for a simulation.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from rightofway.api.embedded import Location, SimulatedRightOfWay


@pytest.fixture
def rightofway_policy() -> Location:
    """The policy file to simulate. Override this to name one. None finds it as `open` does."""
    return None


@pytest.fixture
def rightofway_simulation(rightofway_policy: Location) -> Iterator[SimulatedRightOfWay]:
    """A new, empty store under the policy, whose clock moves only with `advance` and `wait=`."""
    from rightofway.api.embedded import simulate

    with simulate(rightofway_policy) as simulation:
        yield simulation
