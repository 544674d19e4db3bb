import pytest

from rightofway.audit.cases import first_fault, load_cases
from support import CASES

EVERY_CASE = [
    pytest.param(case, id=f"{path.stem}: {case.name}")
    for path in sorted(CASES.glob("*.yaml"))
    for case in load_cases(path)
]


@pytest.mark.parametrize("case", EVERY_CASE)
def test_case(case, new_simulation):
    assert first_fault(case, new_simulation) is None
