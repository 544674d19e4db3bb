"""The particulars of each program's payloads, as the real programs send them."""

import pytest

from rightofway.integrations.hooks.programs import PATCH, PROGRAMS, WRITE, HookCall
from support.coding import call_hook


@pytest.mark.parametrize(
    ("tool", "named", "meant"),
    [
        ("replace", "@src/a.py", "src/a.py"),
        ("replace", "@/src/a.py", "src/a.py"),
        ("replace", "a.py", "src/a.py"),
        ("replace", "@guide.md", "docs/guide.md"),
        ("replace", "uide.md", "uide.md"),
        ("write_file", "a.py", "a.py"),
        ("write_file", "@types/new.ts", "@types/new.ts"),
    ],
)
def test_a_path_means_what_it_does_to_gemini(repo, tool, named, meant):
    (repo / "@types").mkdir()
    given = {"file_path": named, "old_string": "first"}
    call = HookCall(PROGRAMS["gemini"], {"cwd": str(repo), "tool_name": tool, "tool_input": given})
    assert call.path == str(repo / meant)


def test_copilot_is_known_behind_claude_codes_hooks(repo, monkeypatch):
    def call(**fields):
        return HookCall(PROGRAMS["claude-code"], {"cwd": str(repo), "session_id": "one", **fields})

    monkeypatch.setenv("COPILOT_PROJECT_DIR", str(repo))
    assert call().agent == "claude-code"
    write = call(timestamp="now", tool_name="Write", tool_input={"path": "a", "file_text": ""})
    assert (write.agent, write.tool, write.path) == ("copilot", WRITE, str(repo / "a"))
    patch = call(timestamp="now", tool_name="Edit", tool_input="*** Begin Patch")
    assert (patch.tool, patch.command) == (PATCH, "*** Begin Patch")
    helper = call(timestamp="now", session_id="x", agent_id="x", parent_agent_id="one")
    assert (helper.instance, helper.parent) == ("one/x", "one")


def test_a_commit_of_geminis_is_judged_beforehand_since_it_runs_no_git_hook(repo, one):
    one.edit("src/a.py")
    (repo / "src/a.py").write_text("work\n")
    one.send({**one.editing("src/a.py"), "hook_event_name": "PostToolUse"})
    payload = {"hook_event_name": "BeforeTool", "session_id": "g", "cwd": str(repo)}
    payload |= {"tool_name": "run_shell_command", "tool_input": {"command": "git commit -am All"}}
    assert "src/a.py" in call_hook("gemini", payload)[1]["reason"]
