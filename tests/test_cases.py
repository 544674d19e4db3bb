import pytest

from rightofway.workbench.cases import load_cases, run_case
from support import CASES

EVERY_CASE = [
    pytest.param(case, id=f"{path.stem}: {case.name}")
    for path in sorted(CASES.glob("*.yaml"))
    for case in load_cases(path)
]


@pytest.mark.parametrize("case", EVERY_CASE)
def test_case(case, new_simulation):
    assert run_case(case, new_simulation).fault is None
