import pytest

from rightofway.audit.case_files import load_cases
from rightofway.audit.cases import run
from support import CASES

EVERY_CASE = [
    pytest.param(case, id=f"{path.stem}: {case.name}")
    for path in sorted(CASES.glob("*.yaml"))
    for case in load_cases(path)
]


@pytest.mark.parametrize("case", EVERY_CASE)
def test_case(case, new_simulation):
    assert run(case, new_simulation).fault is None
