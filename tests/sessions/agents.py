"""Starts the real programs with a scratch home, a cleared environment and the scripted model."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from rightofway.integrations.hooks.status import codex_hashes
from sessions.model import PATIENCE

# Gemini and Copilot are started with rightofway on the PATH, and the others without.
PATH = f"{Path(sys.executable).parent}:/usr/bin:/bin"


class Conversation:
    """Each tool's method returns what the model is then told."""

    def __init__(self, machine, name, folder):
        self.machine, self.name, self.folder = machine, name, Path(folder)
        self.script = machine.model.scripts[name]
        # Other agents are told how a prompt starts, and must not be told its script's name.
        self.prompt = f"Work on {name}. {'Take care. ' * 30}[[script:{name}]]"

    def start(self, *options):
        words, variables = self.launch()
        self.log = self.machine.home / f"{self.name}.log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [*words, *options],
                cwd=self.folder,
                env=self.machine.environment | variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.machine.processes.append(self.process)
        self.briefing = self.script.hear()
        return self

    def use(self, tool, arguments, **extra):
        self.script.call(tool, arguments, **extra)
        return self.script.hear()

    def end(self):
        self.script.finish()
        assert self.process.wait(PATIENCE) == 0, self.log.read_text()


class ClaudeCode(Conversation):
    program = "claude-code"

    def launch(self):
        words = [self.machine.find("@anthropic-ai/claude-code-*/claude"), "-p", self.prompt]
        words += ["--permission-mode", "acceptEdits", "--allowedTools", "Bash,Agent"]
        return words, {
            "ANTHROPIC_BASE_URL": self.machine.model.url,
            "ANTHROPIC_API_KEY": "scripted",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_TELEMETRY": "1",
            "DISABLE_ERROR_REPORTING": "1",
            "DISABLE_AUTOUPDATER": "1",
        }

    def run(self, command):
        return self.use("Bash", {"command": command})

    def read(self, name):
        return self.use("Read", {"file_path": str(self.folder / name)})

    def edit(self, name, old, new):
        self.read(name)
        path = str(self.folder / name)
        return self.use("Edit", {"file_path": path, "old_string": old, "new_string": new})

    def write(self, name, text):
        return self.use("Write", {"file_path": str(self.folder / name), "content": text})

    def delegate(self, name):
        helper = type(self)(self.machine, name, self.folder)
        task = {"description": name, "prompt": helper.prompt, "run_in_background": False}
        self.script.call("Agent", task)
        helper.script.hear()
        return helper

    def take_back(self, helper):
        helper.script.finish()
        return self.script.hear()


class Codex(Conversation):
    program = "codex"

    def launch(self):
        program = self.machine.find("@openai/codex-*/vendor/*/bin/codex")
        return [program, "exec", self.prompt], {}

    def run(self, command):
        return self.use("exec_command", {"cmd": command, "yield_time_ms": 30_000})

    def read(self, name):
        return self.run(f"cat {name}")

    def edit(self, name, old, new):
        return self._patch(f"*** Update File: {name}\n@@\n-{old}\n+{new}\n")

    def write(self, name, text):
        return self._patch(
            f"*** Add File: {name}\n" + "".join(f"+{x}\n" for x in text.splitlines())
        )

    def delegate(self, name):
        helper = type(self)(self.machine, name, self.folder)
        self.use("spawn_agent", {"message": helper.prompt}, namespace="multi_agent_v1")
        helper.script.hear()
        return helper

    def take_back(self, helper):
        helper.script.finish()
        return self.run("sleep 2")

    def _patch(self, body):
        return self.use("apply_patch", f"*** Begin Patch\n{body}*** End Patch\n")


class Gemini(Conversation):
    program = "gemini"

    def launch(self):
        words = [shutil.which("node"), self.machine.find("@google/gemini-cli/bundle/gemini.js")]
        words += ["-p", self.prompt, "-m", "gemini-2.5-pro", "--approval-mode", "yolo"]
        url = self.machine.model.url
        return words, {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "scripted", "PATH": PATH}

    def run(self, command):
        return self.use("run_shell_command", {"command": command})

    def read(self, name):
        return self.use("read_file", {"file_path": name})

    def edit(self, name, old, new):
        change = {"old_string": old, "new_string": new, "instruction": "Change it."}
        return self.use("replace", {"file_path": name, **change})

    def write(self, name, text):
        return self.use("write_file", {"file_path": name, "content": text})


class Copilot(Conversation):
    program = "copilot"

    def launch(self):
        words = [self.machine.find("@github/copilot-*/copilot"), "-p", self.prompt]
        return words, {
            "PATH": PATH,
            "COPILOT_OFFLINE": "true",
            "COPILOT_AUTO_UPDATE": "false",
            "COPILOT_ALLOW_ALL": "true",
            "COPILOT_PROVIDER_TYPE": "anthropic",
            "COPILOT_PROVIDER_BASE_URL": self.machine.model.url,
            "COPILOT_PROVIDER_API_KEY": "scripted",
            "COPILOT_MODEL": "claude-sonnet-4.5",
        }

    def run(self, command):
        return self.use("bash", {"command": command, "description": "Run it"})

    def read(self, name):
        return self.use("view", {"path": str(self.folder / name)})

    def edit(self, name, old, new):
        return self.use("edit", {"path": str(self.folder / name), "old_str": old, "new_str": new})

    def write(self, name, text):
        return self.use("create", {"path": str(self.folder / name), "file_text": text})


_CODEX = """\
model = "gpt-5.5"
model_provider = "scripted"
check_for_update_on_startup = false
approval_policy = "never"
sandbox_mode = "{sandbox}"
sandbox_workspace_write.exclude_slash_tmp = true
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"

[features]
apps = false
plugins = false
remote_plugin = false
daemon_auto_start = false
daemon_updates = false

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
wire_api = "responses"

[projects.{project}]
trust_level = "trusted"
"""
_GEMINI = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
}


class Machine:
    """A home folder whose programs trust one project."""

    def __init__(self, modules, home, model, project, sandbox="danger-full-access"):
        self.modules, self.home, self.model, self.processes = Path(modules), home, model, []
        files = {
            ".gitconfig": "[user]\nname = Dana\nemail = dana@example.com\n",
            ".codex/config.toml": _CODEX.format(
                url=model.url, project=json.dumps(str(project)), sandbox=sandbox
            ),
            ".gemini/settings.json": json.dumps(_GEMINI),
            ".gemini/trustedFolders.json": json.dumps({str(project): "TRUST_FOLDER"}),
            "tmp/.keep": "",
        }
        for name, text in files.items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_text(text)
        self.environment = {
            "HOME": str(home),
            "TMPDIR": str(home / "tmp"),
            "PATH": "/usr/bin:/bin",
            "SHELL": "/bin/bash",
        }

    def trust_codex(self, hooks):
        """Records what `/hooks` would. Codex runs no hook whose hash is wrong."""
        with (self.home / ".codex/config.toml").open("a") as config:
            for key, digest in codex_hashes(hooks).items():
                config.write(f'[hooks.state.{json.dumps(key)}]\ntrusted_hash = "{digest}"\n')

    def find(self, pattern):
        return str(next(self.modules.glob(pattern)))

    def close(self):
        for process in self.processes:
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
