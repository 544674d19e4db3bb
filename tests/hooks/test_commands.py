"""Shell commands that one agent really runs while another has uncommitted work."""

import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rightofway.integrations.hooks import work
from rightofway.integrations.hooks.commands import Plan
from rightofway.integrations.hooks.refusals import Blocked
from support.coding import claims, git, is_refusal

THEIRS = {"src/a.py": "first\nprecious\n", "src/fresh.py": "precious\n"}

# The text of each of these shows that it takes the work away.
REFUSED = r"""
git stash
git stash -u -m "list"
git stash push -- src
git stash save "for later"
git reset HEAD --hard
git switch --discard-changes topic
git checkout .
git checkout -f
git checkout main -- src/a.py
git checkout HEAD src/a.py
git checkout src
git restore '*.py'
git restore --staged --worktree src
git restore -- . ':!docs'
git clean -fdx -e .rightofway
git clean -fe n
git rm -rf src
git mv src lib
git rm -f src/{a,b}.py
git commit -anm wip
git add . && git commit --no-verify -m all
git ls-files -m | xargs git add; git -c core.hooksPath=/dev/null commit -m all
git add -A; git reset -q --soft $(git commit-tree -p HEAD -m all $(git write-tree))
cd docs && git -C .. stash
cd docs; git restore :/
cd ~; cd -; git stash
cd docs; cd "$(git rev-parse --show-toplevel)" && git checkout .
pushd / >/dev/null; popd; git stash
D=$PWD; cd /; git -C "${D}" stash
env -u X A=b timeout -k 1 5 nice git --no-pager -c core.x=y stash
bash -euo pipefail -c "cd src && sh -c 'git reset --hard'"
eval "git stash"
if ! false; then git "reset" --hard; fi
echo "$(git stash)" `true`
git \⏎  stash
cat <<'EOF'⏎it's⏎EOF⏎git stash
bash <<EOF⏎git stash⏎EOF
rm -rf src
rm src/*.py
unlink src/fresh.py
mv "$(mktemp)" src/a.py
mv src/{a,z}.py
cp docs/guide.md src/a.py
: > src/fresh.py
truncate -s0 src/a.py
git show HEAD:src/a.py | tee src/a.py
cd src && cat > a.py <<'EOF'⏎x⏎EOF
apply_patch <<'EOF'⏎*** Begin Patch⏎*** Delete File: src/a.py⏎*** End Patch⏎EOF
"""
# These change the work in ways that only the files show, or that are allowed after a turn.
UNDONE = r"""
git restore $(git diff --name-only)
git diff --name-only | xargs -r git checkout --
git -c alias.wipe='reset --hard' wipe
git read-tree --reset -u HEAD
git checkout-index -f src/a.py
git diff > ../p; git apply -R ../p
git archive HEAD | tar -xf -
echo 'git stash -u' | sh
printf 'rm -r src\n' > ../s.sh && bash ../s.sh
find . -name 'fresh*' -delete
find src -type f -exec truncate -s 0 {} \;
ls src/*.py | while read f; do echo x > "$f"; done
python3 -c "import shutil; shutil.rmtree('src')"
awk 'BEGIN { print "x" > "src/a.py" }'
sort -r -o src/a.py src/a.py
sed -n 'w src/fresh.py' docs/guide.md
sed -i.bak -e s/precious/x/ src/a.py
perl -pi -e s/precious/x/ src/*.py
echo x >> src/a.py
dd if=/dev/null of=src/a.py
ln -sf b.py src/a.py
install -m 755 docs/guide.md src/fresh.py
gzip src/fresh.py
git diff --output=src/fresh.py
echo ${X:-$(rm src/fresh.py)}
echo $(( $(rm src/a.py; echo 1) + 1 ))
cd "$(dirname src/a.py)" && rm a.py
"""
HARMLESS = r"""
git status; git diff; git log --grep stash
git stash list
git stash push -m "mine" src/b.py && git stash pop
git stash -- docs
git stash drop; git stash clear
git checkout -q -B other HEAD 2>&1
git checkout topic
git switch -
git checkout topic -- docs
git checkout src/b.py
git merge topic
git merge --abort
git rebase --autostash topic
git cherry-pick topic
git revert --no-edit HEAD~0 --no-commit --dry-run
git restore --staged .
git restore -s topic '*.md'
git reset
git reset --keep topic
git reset HEAD src/a.py
git clean -ndx
git clean -fd --dry-run
git clean -fdx build
git clean -fd -e fresh.py
git clean -fdX -e '!.rightofway' build
git rm src/a.py
git rm --cached src/a.py
git add -A
git commit --no-verify -m mine src/b.py
git add src/b.py && git commit -nm mine
git commit --allow-empty -m "Explain reset --hard; git stash && git clean -fd"
git commit --allow-empty -m "$(cat <<'EOF'⏎Don't (ever) run:⏎git reset --hard⏎EOF⏎)"
git worktree add .trees/x && cd .trees/x && git reset --hard topic
cd docs && git checkout .
cd "$(mktemp -d -p ..)" && git init && git clean -fd && rm -rf src
mkdir scratch && cd scratch && git init && git stash
echo $'it\'s; git stash' # && git stash
grep -rn "git stash" src/a.py
[[ b > src/a.py ]] && (( 2 > 1 ))
sed -n 1p src/a.py rightofway.yaml
cp src/a.py src/a.py.orig
cp -n docs/guide.md src/a.py
cp -r docs src
rm src
rm -rf */__pycache__ build *.pyc "$UNSET_FOLDER/no/such/src"
touch src/a.py; chmod +x src/fresh.py
echo one > out.log; cat out.log; echo two > out.log
"""
OWN_COMMANDS = r"""
rightofway --policy . inbox
rightofway approve --help
rightofway claim task:1
rightofway release --agent=claude-code --instance "$CLAUDE_CODE_SESSION_ID"
rightofway with port:3000 -- npm run approve
rightofway work restore src/a.py
pip show rightofway
"""
A_PERSONS = r"""
rightofway --store x.db reject id --agent claude-code
RIGHTOFWAY_PERSON=dana .venv/bin/rightofway approve id
python3 -m rightofway approve id
uv run --with x rightofway approve id
rightofway release 'file:**' --person dana
rightofway release --agent claude-code --instance one
rightofway hooks uninstall
echo 'draft: true' >> rightofway.yaml
sed -i '' s/warn/block/ ./rightofway.yaml
mv rightofway.yaml old.yaml
git mv -f README.md rightofway.yaml
git checkout HEAD~1 -- rightofway.yaml
rm *.yaml
rm -rf .rightofway
find .rightofway -delete
find . -type f -delete
rm -rf .git
git clean -fdx
git stash --all
"""


def lines(commands):
    return [line.replace("⏎", "\n") for line in commands.strip().split("\n")]


@pytest.fixture(params=["during the turn", "after the turn"])
def afresh(request, repo, one, two, tmp_path):
    """Yields each command with the repository put back as it was."""
    git(repo, "switch", "-c", "topic")
    (repo / "docs/guide.md").write_text("second\n")
    git(repo, "commit", "-am", "Second")
    git(repo, "switch", "main")
    for name, text in THEIRS.items():
        one.write(name, text)
    two.append("src/b.py", "mine\n")
    if request.param == "after the turn":
        one.stop()
    shutil.copytree(repo, tmp_path / "kept")

    def each(commands):
        for command in lines(commands):
            shutil.rmtree(repo)
            shutil.copytree(tmp_path / "kept", repo)
            git(repo, "status")
            yield command

    return each


def changed(repo):
    paths = {name: repo / name for name in THEIRS}
    return [n for n, path in paths.items() if not path.is_file() or path.read_text() != THEIRS[n]]


def test_commands_that_are_sure_to_take_anothers_work_are_refused(afresh, two):
    told = {command: two.run(command) for command in lines(REFUSED)}
    assert {command: text for command, text in told.items() if not is_refusal(text)} == {}
    assert all("rule: held" in text or "rule: stale" in text for text in told.values())


def test_any_other_change_is_told_to_both_and_can_be_undone(afresh, repo, one, two):
    for command in afresh(UNDONE):
        told = two.shell(command)
        if is_refusal(told):
            continue
        assert changed(repo), command
        assert "rightofway work restore" in (told or ""), command
        assert "was changed by claude-code-2" in (one.run("ls") or ""), command
        with work.opened(repo) as opened:
            for name in changed(repo):
                opened.restore(opened.find_version(str(repo / name), None))
        assert not changed(repo), command
        assert "rule: held" in two.run("git stash -u"), command


def test_harmless_commands_are_not_refused(afresh, repo, two):
    for command in afresh(HARMLESS):
        told = two.shell(command)
        assert not is_refusal(told) and not changed(repo), (command, told)
        assert "work restore" not in (told or ""), (command, told)


def test_the_holder_itself_may_run_them(one):
    for name, text in THEIRS.items():
        one.write(name, text)
    told = {command: one.run(command) for command in lines(REFUSED)}
    assert {command: text for command, text in told.items() if text} == {}


def test_what_is_a_persons_is_refused_with_no_rival(two):
    two.edit("src/a.py")
    rules = ("rule: protected", "rule: not_allowed")
    assert [c for c in lines(A_PERSONS) if not any(r in (two.run(c) or "") for r in rules)] == []
    assert [command for command in lines(OWN_COMMANDS) if two.run(command)] == []


def test_a_write_from_the_shell_claims_its_file(repo, two):
    assert two.run("cd docs && cat > 'new page.md' <<EOF\ntext > not/this\nEOF") is None
    assert two.run("cp build/* .") is None
    assert claims(repo) == {"file:docs/new page.md": "two", "file:out.txt": "two"}


def test_commands_past_the_limits_are_refused(two):
    assert "nests more than 32" in two.run("$(" * 5000)
    assert "nests more than 32" in two.run("eval " * 5000)
    assert "longer than" in two.run("x" * 1_000_001)


PIECES = [*"\"'`\\$(){}<>|&;#=~ \n-x", "<<", "git ", "stash", "cd ", "sh -c ", "cp ", "sed ", "rm "]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=25).map("".join), max_size=30))
def test_any_text_is_read_to_its_end(scripts):
    for script in scripts:
        plan = Plan()
        try:
            plan.add_script(script, "/project", {})
        except Blocked:
            continue
        paths = [*plan.writes, *plan.reads, *plan.folders, *(path for path, _ in plan.removals)]
        assert all(path.startswith("/") and "\0" not in path for path in paths)
