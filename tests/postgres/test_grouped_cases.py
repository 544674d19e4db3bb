"""Every case's requests, sent in groups on PostgreSQL, leave what they leave singly on SQLite."""

import re
from itertools import groupby

import pytest

from rightofway.engine.jobs import Job
from rightofway.engine.simulation import Simulation
from rightofway.protocol.decisions import FullDecision
from rightofway.store import log
from rightofway.workbench.cases import load_cases
from support import CASES


def unsalted(decisions):
    return [re.sub(r"'hash': '\w+'", "", str(each.to_dict())) for each in decisions]


def entries(engine):
    return [(*each[:6], each.body) for each in log.stream(engine.store) if each.type != "erase"]


@pytest.mark.parametrize("path", sorted(CASES.glob("*.yaml")), ids=lambda path: path.stem)
def test_groups_answer_as_single_requests_do(path, new_simulation):
    for case in load_cases(path):
        sent = [step.request for steps in case.steps for step in steps]
        with Simulation(case.policy) as singly, new_simulation(case.policy) as grouped:
            told = []
            for moves_clock, run in groupby(sent, lambda each: "at" in each or "after" in each):
                if moves_clock:
                    told += map(grouped.submit, run)
                else:
                    told += map(FullDecision.of, grouped.submit_many([Job(each) for each in run]))
            assert unsalted(told) == unsalted(map(singly.submit, sent)), case.name
            assert entries(grouped) == entries(singly), case.name
