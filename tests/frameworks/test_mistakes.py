"""A developer's mistake in listing tools or writing an action never passes in silence."""

import pytest
from agents.exceptions import UserError
from pydantic import BaseModel

from rightofway.api.templates import warn_once
from rightofway.integrations.tools import Action
from support.frameworks import LARGE, SMALL, refunding
from support.frameworks.talks import TALKS

# The OpenAI Agents SDK wraps what a tool raises.
RAISED = (TypeError, UserError)
LISTING = ["langchain", "pydantic-ai"]


class Bank(BaseModel):
    iban: str
    town: str = "Leeds"


class Refund(BaseModel):
    order: int
    amount: str
    banks: list[Bank] = []


def refund(order: int, amount: str, bank: Bank | None = None) -> str:
    """Refunds an order."""
    return "sent"


@pytest.fixture(autouse=True)
def warn_afresh():
    warn_once.cache_clear()


@pytest.fixture(params=TALKS)
def framework(request):
    return request.param


@pytest.fixture
def talk(framework, row):
    def begin(action, tool=refund, listed=None):
        chat = TALKS[framework](row.agent("support"), tool, action)
        chat.listed = listed or chat.listed
        return chat

    return begin


@pytest.mark.parametrize("framework", LISTING)
def test_a_glob_that_guards_beats_one_that_does_not(talk):
    [pause] = talk(None, listed={"*": None, "ref*": refunding()}).say(LARGE)
    assert pause["rule"] == "approval_threshold"


@pytest.mark.parametrize("framework", LISTING)
@pytest.mark.parametrize("name", ["refnud", "refund_*"])
def test_an_action_that_matches_no_tool_is_warned_of_once(talk, caplog, name):
    assert talk(None, listed={name: refunding(), "*": None}).say(SMALL, SMALL) == ["sent"] * 2
    [warning] = caplog.messages
    assert "'refund' runs unguarded" in warning and name in warning


@pytest.mark.parametrize("framework", LISTING)
def test_another_agents_action_is_no_fault_beside_exact_names(talk, caplog):
    assert talk(None, listed={"ship": refunding(), "refund": None}).say(SMALL) == ["sent"]
    assert caplog.messages == []


@pytest.mark.parametrize(
    ("terms", "fault"),
    [
        ({"resource": "order:{order_id}"}, "'refund' is 'order:{order_id}'.*`order`, `amount`"),
        ({"key": "{id}"}, "`key` of the tool 'refund'"),
        ({"payee": "{bank.ibam}"}, "no field 'ibam'.*`iban` and `town`"),
        ({"hide": ["IBAN"]}, "Did you mean 'iban'"),
        ({"hide": ["bank.iban"]}, "does not list"),
    ],
)
def test_a_name_that_the_tool_lacks_is_raised_to_the_developer(talk, row, terms, fault):
    with pytest.raises(RAISED, match=fault):
        talk(refunding(**terms)).say({**SMALL, "bank": {"iban": "DE89"}})
    assert row.agent("support").history("order:1").entries == []


def test_an_argument_that_the_model_left_out_is_its_own_fault(talk):
    [told] = talk(refunding(payee="{bank.iban}", hide=["town"])).say(SMALL)
    assert "`bank.iban` must be given" in told


@pytest.mark.parametrize("framework", ["pydantic-ai"])
def test_a_single_models_fields_go_by_its_parameter(talk):
    def refund(request: Refund) -> str:
        return "sent"

    with pytest.raises(TypeError, match=r"no argument 'order'\. It has `request`"):
        talk(refunding(), refund).say(SMALL)
    terms = {"resource": "order:{request.order}", "amount": "{request.amount}", "hide": ["iban"]}
    [pause] = talk(refunding(**terms), refund).say({**LARGE, "banks": [{"iban": "DE89"}]})
    assert pause["params"]["request"]["banks"] == [{"iban": "(hidden)", "town": "Leeds"}]


@pytest.mark.parametrize("reason", ["To {bank}", "To {bank.iban}"])
def test_a_name_is_hidden_at_any_depth(talk, row, reason):
    action = refunding(hide=["iban"], reason=reason)
    [pause] = talk(action).say({**LARGE, "bank": {"iban": "DE89"}})
    assert pause["params"]["bank"] == {"iban": "(hidden)", "town": "Leeds"}
    assert "DE89" not in row.person("dana").history("order:1").to_json()


@pytest.mark.parametrize("framework", LISTING)
def test_a_hidden_name_that_may_come_in_a_mapping_is_warned_of(talk, row, caplog):
    def remind(order: int, extra: dict[str, str]) -> str:
        """Reminds a customer."""
        return "sent"

    action = Action(resource="order:{order}", hide=["iban"])
    assert talk(action, remind).say({"order": 1, "extra": {"iban": "DE89"}}) == ["sent"]
    assert "'iban'" in caplog.text
    assert "DE89" not in row.person("dana").history("order:1").to_json()
