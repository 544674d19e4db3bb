"""What a newcomer sees: output at a terminal's width, and pointers to the next step."""

import json
import subprocess
import sys

import pytest

from rightofway.cli import terminal

SESSION = "3f2a9c1e-1111-2222-3333-444455556666"


@pytest.fixture
def narrow(monkeypatch):
    monkeypatch.setattr(terminal, "columns", lambda stream: 80)


def test_lines_break_between_words_and_hang():
    text = "  Mend it, or run `rightofway policy bump` now."
    assert terminal.wrap(text, 30) == "  Mend it, or run\n    `rightofway policy bump`\n    now."
    assert terminal.wrap(text, None) == text


@pytest.mark.parametrize("command", ["claims", "log", "check"])
def test_a_terminal_gets_every_word_whole_and_within_its_width(cli, monkeypatch, command):
    cli("init", "--template", "coding")
    cli("claim", "file:src/billing.py", "--agent", "claude-code", "--instance", SESSION)
    piped = cli(command).stdout
    monkeypatch.setattr(terminal, "columns", lambda stream: 80)
    shown = cli(command).stdout
    assert max(map(len, piped.splitlines())) > 80
    assert all(len(line) <= 80 or len(line.split()) <= 2 for line in shown.splitlines())
    assert set(piped.split()) - set(shown.split()) <= {"Worktree", "Reason"}


def test_an_approver_gets_a_whole_command_and_not_the_agents_next_step(cli, narrow):
    cli("init", "--template", "payments")
    pay = {"op": "act", "agent": "invoice-agent", "key": "pay-4471", "action": "pay"}
    terms = {"resource": "invoice:1", "account": "operating", "amount": 7500, "payee": "v-7"}
    cli("submit", input=json.dumps(pay | terms))
    suggested = cli("inbox", "--person", "lee").stdout.splitlines()[-1]
    answer = cli(*suggested.partition("#")[0].split()[1:])
    assert answer.stdout.startswith("granted")
    assert "Its author is told: Send `begin`" in answer.stdout


def test_the_coding_template_leaves_no_sample_in_the_repository(cli, tmp_path):
    assert "hooks install" in cli("init", "--template", "coding").stdout
    assert {path.name for path in tmp_path.iterdir()} == {
        ".rightofway",
        "rightofway.yaml",
        "rightofway.schema.json",
    }
    assert "'file:src/a.py'" in cli("release", "src/a.py").stdout


def test_a_deposit_is_made_once(cli):
    cli("init", "--template", "payments")
    for person, status in (("lee", 1), ("dana", 0), ("dana", 0)):
        made = cli("deposit", "operating", "500", "--key", "top-up", "--person", person)
        assert made.exit_code == status
    assert json.loads(cli("balance", "operating", "--json").stdout)["balance"] == "25500.00"


def test_a_request_with_no_command_points_to_submit(cli):
    assert "rightofway submit" in cli("reverse").stderr


@pytest.mark.parametrize(
    ("module", "lacking", "package"),
    [
        ("langchain", "langchain", "langgraph"),
        ("langgraph", "langgraph", "langgraph"),
        ("openai_agents", "agents", "openai-agents"),
        ("pydantic_ai", "pydantic", "pydantic-ai-slim"),
    ],
)
def test_an_integration_names_what_to_install(module, lacking, package):
    script = f"import sys; sys.modules[{lacking!r}] = None; import rightofway.integrations.{module}"
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    error = ran.stderr.splitlines()[-1]
    assert error.startswith("ImportError")
    assert f'"{package}' in error.partition("With no clone")[2]
