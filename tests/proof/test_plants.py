import ast

import pytest

from proof.plants import PLANTS
from support import ROOT


@pytest.mark.parametrize("plant", PLANTS, ids=lambda plant: plant.bug)
def test_each_bug_can_still_be_planted(plant):
    """`python -m proof plant` shows that each is caught."""
    planted = plant.applied_to(ROOT)
    if plant.file.endswith(".py"):
        ast.parse(planted)
    file, _, test = plant.caught_by.partition("::")
    assert test in (ROOT / "tests" / file).read_text()
