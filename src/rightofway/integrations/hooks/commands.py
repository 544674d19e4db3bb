"""What a tool call is sure to do, as far as its text tells.

The plan only lets the hook refuse early, and skip its work for a command that just reads. What
the text leaves open is left out, and `changes` finds it afterwards.
"""

from __future__ import annotations

import os
import re
from collections import ChainMap
from itertools import chain, islice

from rightofway.integrations.hooks import shell
from rightofway.integrations.hooks.programs import DELETE, PATCH, READ, SHELL, WRITE, HookCall
from rightofway.integrations.hooks.refusals import Blocked
from rightofway.integrations.hooks.shell import UNKNOWN, Arguments, Command, Scope, within

MOST_PATHS = 20_000

_KEYWORDS = {*"! { } if then elif else fi while until do done esac".split()}  # noqa: SIM905
_SHELLS = {"sh", "bash", "zsh", "dash", "ksh"}
# Programs that run another: their options that take a value, and how many operands are their own.
_WRAPPERS = {
    **dict.fromkeys(("builtin", "command", "exec", "nohup"), ("", 0)),
    "env": ("-u --unset -C --chdir", 0),
    "nice": ("-n", 0),
    "sudo": ("-u -g -D --user --group --chdir", 0),
    "time": ("-f", 0),
    "timeout": ("-s -k --signal --kill-after", 1),
    "uvx": ("--with --from --python -p --project --directory --extra --group --package", 0),
    "xargs": ("-I -n -P -d -L -a -s", 0),
}
_RUNNERS = {"uv", "poetry", "pipx", "pdm", "hatch", "pipenv"}
# Programs that show a file, so that the agent has seen it.
_VIEWERS = "cat head tail nl sed bat less more"
_READERS = (
    f"{_VIEWERS} : [ [[ basename cmp column comm cut date df diff dirname du echo egrep false "
    "fgrep file find grep id jq ls md5sum od printenv printf ps pwd readlink realpath rg seq "
    "sha1sum sha256sum sleep sort stat tac test tr true type uname wc which whoami"
)
_GIT_READERS = (
    "blame cat-file check-ignore describe diff diff-tree for-each-ref grep log ls-files ls-tree "
    "merge-base rev-list rev-parse shortlog show show-ref status"
)
_GIT_DISCARDERS = "checkout clean mv read-tree reset restore rm stash submodule switch"
_GIT_LISTINGS = (
    r"(branch|remote|tag)( (-[avrl]+|--(list|all|show-current)))*"
    r"|(stash (list|show)|worktree list|config (--get|--list|-l))( .*)?|reflog( -n? ?\d+)?"
)
# The options with which a reader writes, or runs another program, after all.
_WRITES_WITH = {
    "find": r"-(delete|exec|ok|fprint|fls)",
    "sort": r"-\w*o|--(o|co)",
    "rg": r"--(pre|hostname-bin)",
    "git": r"--(output|open|ext-diff)|-O",
}
_SED_PRINTS = r"([\d,$ ;]|/[^/\\]*/|[pq=])*"
# Its words are on lines of their own. With any other test, only `changes` can tell what went.
_FIND_DELETES_ALL = r"((?:[^-!(\n].*\n)+)(?:-depth\n|-type\nf\n|-mindepth\n1\n)*-delete"
_PATCH_HEADER = r"(?m)^\s*\*\*\* (Add File|Update File|Delete File|Move to):(.*)$"


class GitCall:
    def __init__(self, words: list[str], scope: Scope) -> None:
        valued = "-C -c --git-dir --work-tree --namespace --config-env"
        options = Arguments(words, valued, stop=True)
        self.verb, *rest = options.operands or [""]
        self.words = [each for word in rest for each in shell.expand_braces(word)]
        self.folder = within(scope.folder, *options.values("-C"))
        is_redirected = options.has("--git-dir --work-tree") or any(
            name in scope.variables for name in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
        )
        # Whether git is sure to work on the checkout that `folder` is in.
        self.is_placed = UNKNOWN not in self.folder and not is_redirected
        inherited = (v for name, v in scope.variables.items() if name.startswith("GIT_CONFIG_"))
        settings = " ".join([*options.values("-c --config-env"), *inherited]).lower()
        self.skips_hooks = "core.hookspath" in settings or "0" in map(
            scope.variables.get, ("HUSKY", "LEFTHOOK")
        )

    @property
    def may_discard(self) -> bool:
        return self.verb in _GIT_DISCARDERS.split()

    @property
    def is_open_ended(self) -> bool:
        if self.verb == "worktree":
            return self.words[:1] == ["list"] or UNKNOWN in "".join(self.words)
        # Forced twice, `git clean` also deletes the checkouts inside this one.
        is_deep = self.verb == "clean" and len(Arguments(self.words).values("-f --force")) > 1
        return is_deep or (self.may_discard and not self.is_placed)

    @property
    def clone(self) -> str | None:
        """The folder that `git clone` makes."""
        valued = "-b --branch -o --origin -c --config -j --depth --filter --reference --template"
        operands = Arguments(self.words, valued).operands if self.verb == "clone" else []
        if not operands or not self.is_placed or UNKNOWN in operands[-1]:
            return None
        source = re.split("[/:]", operands[0].rstrip("/"))[-1].removesuffix(".git")
        return os.path.realpath(os.path.join(self.folder, (operands[1:] or [source])[0]))


class Plan:
    """Paths are absolute, and spelt as they were written."""

    def __init__(self) -> None:
        self.is_read_only = True
        self.reads: list[str] = []
        # Each file that is written, and whether it is replaced whole.
        self.writes: dict[str, bool] = {}
        # Files and folders that are deleted or moved away, each with the command.
        self.removals: list[tuple[str, str]] = []
        # Folders that other folders are copied or moved into.
        self.filled: list[str] = []
        self.git: list[GitCall] = []
        self.folders: list[str] = []
        # The folder and the arguments of each `rightofway` command.
        self.own_commands: list[tuple[str, list[str]]] = []
        # Whether it may wipe out checkouts that it does not name, as a loop over worktrees does.
        self.is_open_ended = False

    def add_patch(self, text: str, folder: str) -> None:
        """Adds the files of a patch in Codex's format."""
        self.is_read_only, path = False, folder
        for header, name in re.findall(_PATCH_HEADER, text) if UNKNOWN not in folder else ():
            if header == "Move to":
                self.removals.append((path, "apply_patch"))
            if UNKNOWN in name:
                continue
            path = os.path.join(folder, name.strip())
            if header == "Delete File":
                self.removals.append((path, "apply_patch"))
            elif header == "Add File" and (path, "apply_patch") in self.removals:
                # Deleting a file and adding it again is how a patch rewrites it.
                self.removals.remove((path, "apply_patch"))
            self.writes[path] = self.writes.get(path) or header in ("Add File", "Move to")

    def add_script(self, script: str, folder: str, variables: dict[str, str]) -> None:
        self.folders.append(folder)
        shell.read(script, Scope(folder, ChainMap(variables)), self._visit)
        # The reader skips `${...}`, which can hide a command.
        if re.search(r"\$\{[^}]{0,999}[`(]", script):
            self.is_read_only = False

    def _visit(self, command: Command, scope: Scope) -> None:
        for paths, is_whole in ((command.outputs, True), (command.appends, False)):
            if files := [path for path in paths if not re.fullmatch(r"/dev/(null|std\w+)", path)]:
                self._write(files, scope, is_whole=is_whole)
        self._run(command.words, command.input, scope)

    def _run(self, words: list[str], fed: str, scope: Scope) -> None:
        start = next((n for n, word in enumerate(words) if not _is_prefix(word)), len(words))
        assigned = _assignments(words[:start])
        if start == len(words):
            scope.variables.update(assigned)
            return
        name, rest = words[start], words[start + 1 :]
        if name in ("cd", "pushd", "popd"):
            _change_folder(name, rest, scope)
            self.folders += [scope.folder] * (UNKNOWN not in scope.folder)
        elif name in ("export", "local", "declare"):
            scope.variables.update(_assignments(rest))
        elif name in ("for", "read"):
            scope.variables.update(dict.fromkeys(rest[:1] if name == "for" else rest, UNKNOWN))
        else:
            inner = scope.inner()
            inner.variables.update(assigned)
            self.is_read_only &= "/" not in name
            self._start(os.path.basename(name), rest, fed, inner)

    def _start(self, name: str, rest: list[str], fed: str, scope: Scope) -> None:
        if name in _RUNNERS and rest[:1] == ["run"]:
            name, rest = "uvx", rest[1:]
        if name.startswith("python") and rest[:2] == ["-m", "rightofway"]:
            name, rest = "rightofway", rest[2:]
        if name in _WRAPPERS:
            valued, own = _WRAPPERS[name]
            given = Arguments(rest, valued, stop=True)
            self.is_read_only &= name != "uvx" and not given.has("-S -o --split-string --output")
            scope.folder = within(scope.folder, *given.values("-C --chdir --directory"))
            words = given.operands[own:]
            if name == "xargs":
                marks = given.values("-I") or ["{}"]
                words = [UNKNOWN if marks[0] in word else word for word in words] + [UNKNOWN]
            self._run(words, fed, scope)
        elif name == "eval":
            shell.read(" ".join(rest), scope, self._visit)
        elif name in _SHELLS:
            given = Arguments(rest, "-o -O", stop=True)
            self.is_read_only &= given.has("-c")
            script = given.operands[:1] if given.has("-c") else [fed] * (not given.operands)
            shell.read("".join(script), scope, self._visit)
        elif name == "git":
            call = GitCall(rest, scope)
            self.is_open_ended |= call.is_open_ended
            if not _is_git_reader(call):
                self.is_read_only = False
                self.git.append(call)
                self.folders += [call.folder] * call.is_placed
        elif _is_reader(name, rest):
            if name in _VIEWERS.split():
                self.reads += known_paths(Arguments(rest).operands, scope.folder)
        else:
            self.is_read_only = False
            self._change(name, rest, fed, scope)

    def _change(self, name: str, rest: list[str], fed: str, scope: Scope) -> None:
        if name == "rightofway":
            own_words = rest[: rest.index("--")] if "--" in rest else rest
            self.own_commands.append((scope.folder, own_words))
            self._run(rest[len(own_words) + 1 :], fed, scope)
        elif name == "apply_patch":
            self.add_patch("\n".join([*rest, fed]), scope.folder)
        elif name in ("tee", "truncate"):
            given = Arguments(rest, "-s --size -r")
            self._write(given.operands, scope, is_whole=not given.has("-a --append"))
        elif name in ("rm", "unlink"):
            given = Arguments(rest)
            paths = known_paths(given.operands, scope.folder)
            takes_folders = given.has("-r -R --recursive")
            self.is_open_ended |= takes_folders and UNKNOWN in "".join(given.operands)
            self.removals += [
                (path, name) for path in paths if takes_folders or not _is_folder(path)
            ]
        elif name == "find" and (roots := re.fullmatch(_FIND_DELETES_ALL, "\n".join(rest))):
            paths = known_paths(roots[1].splitlines(), scope.folder)
            self.removals += [(path, name) for path in paths]
        elif name in ("sed", "perl"):
            # In `-i.bak`, what follows the `i` is no option.
            words = ["-i" if word.startswith("-i") else word for word in rest if word]
            scripts = "-e -f --expression --file" if name == "sed" else "-e -E"
            given = Arguments(words, f"{scripts} -M -I")
            if given.has("-i --in-place"):
                self._write(given.operands[not given.has(scripts) :], scope, is_whole=False)
        elif name in ("cp", "mv"):
            given = Arguments(rest, "-t --target-directory -S")
            words = given.operands + given.values("-t --target-directory")
            paths = [each for word in words for each in shell.expand_braces(word)]
            if name == "mv":
                self.removals += [(path, name) for path in known_paths(paths[:-1], scope.folder)]
            if paths[1:] and not given.has("-n --no-clobber -u --update"):
                self._copy(paths[:-1], paths[-1], scope)

    def _copy(self, sources: list[str], target: str, scope: Scope) -> None:
        known = known_paths(sources, scope.folder)
        files = [path for path in known if not os.path.isdir(path)]
        if len(files) < len(known):
            self.filled += known_paths([target], scope.folder)
        if target.endswith("/") or any(map(os.path.isdir, known_paths([target], scope.folder))):
            self._write(
                [f"{target}/{os.path.basename(file)}" for file in files], scope, is_whole=True
            )
        elif files or not known:
            self._write([target], scope, is_whole=True)

    def _write(self, words: list[str], scope: Scope, *, is_whole: bool) -> None:
        self.is_read_only = False
        for path in known_paths(words, scope.folder):
            if not os.path.isdir(path):
                self.writes[path] = self.writes.get(path) or is_whole


def plan_of(call: HookCall) -> Plan:
    plan, tool = Plan(), call.tool
    if tool == SHELL:
        plan.add_script(call.command, call.command_folder, call.variables)
    elif tool == PATCH:
        plan.add_patch(call.command, call.folders[0])
    elif tool == READ:
        plan.reads.append(call.path)
    elif tool is not None:
        plan.is_read_only = False
        plan.writes[call.path] = tool == WRITE
        plan.removals += [(call.path, "Delete")] * (tool == DELETE)
    return plan


def _is_reader(name: str, words: list[str]) -> bool:
    if name == "sed":
        given = Arguments(words)
        is_plain = set(given.options) <= {"-n", "-E", "-r"} and UNKNOWN not in words
        return is_plain and bool(re.fullmatch(_SED_PRINTS, "".join(given.operands[:1])))
    return name in _READERS.split() and not _has_writing_option(name, words)


def _is_git_reader(call: GitCall) -> bool:
    if call.verb in _GIT_READERS.split():
        return not _has_writing_option("git", call.words)
    return bool(re.fullmatch(_GIT_LISTINGS, " ".join([call.verb, *call.words])))


def _has_writing_option(name: str, words: list[str]) -> bool:
    return name in _WRITES_WITH and any(
        word.startswith(UNKNOWN) or (word.startswith("-") and re.match(_WRITES_WITH[name], word))
        for word in words
    )


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def known_paths(words: list[str], folder: str) -> list[str]:
    """The paths that can be told, with wildcards and braces expanded."""
    found: list[str] = []
    for word in chain.from_iterable(map(shell.expand_braces, words)):
        path = os.path.join(folder, word)
        if word and UNKNOWN not in path:
            found += _matching(word, folder) if "*" in word or "?" in word else [path]
        if len(found) > MOST_PATHS:
            raise Blocked("limit", f"A command names over {MOST_PATHS} paths. Name their folder.")
    return found


def _matching(pattern: str, folder: str) -> list[str]:
    from glob import escape, iglob

    whole = os.path.join(escape(folder), pattern.replace("[", "[[]"))
    return list(islice(iglob(whole), MOST_PATHS + 1))


def _assignments(words: list[str]) -> dict[str, str]:
    return dict(word.split("=", 1) for word in words if "=" in word)


def _is_prefix(word: str) -> bool:
    name, is_assignment, _ = word.partition("=")
    return word in _KEYWORDS or bool(is_assignment and name.isidentifier())


def _change_folder(name: str, rest: list[str], scope: Scope) -> None:
    named = Arguments(rest).operands[:1] or [scope.value("HOME")]
    if name == "popd" or named == ["-"]:
        scope.folder = scope.earlier_folders.pop() if scope.earlier_folders else UNKNOWN
    else:
        scope.earlier_folders.append(scope.folder)
        folder = within(scope.folder, *named)
        # The shell's `..` undoes the last name, even that of a link.
        scope.folder = UNKNOWN if UNKNOWN in folder else os.path.normpath(folder)
