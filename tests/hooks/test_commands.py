"""Shell commands, sent by one agent while another holds src/a.py."""

from hypothesis import given
from hypothesis import strategies as st

from rightofway.integrations.hooks.commands import effects_of
from rightofway.values.errors import InvalidValueError
from support.coding import claims

REACH_THE_FILE = r"""
git stash
git stash -u -m "list"
git stash push -- src
git stash pop
git reset --hard HEAD~1
git reset HEAD --hard
git switch main
git switch -
git switch -c topic origin/main
git checkout .
git checkout -- .
git checkout docs
git checkout -f
git checkout main -- src/a.py
git checkout HEAD src/a.py
git checkout -b topic HEAD~2
git restore .
git restore '*.py'
git restore --staged --worktree src
git restore $(git diff --name-only)
git diff --name-only | xargs -r git checkout --
git clean -fd
git clean -fdx -e .rightofway
git clean -fe n
git pull --rebase --autostash
git merge --abort
git rm -r src
git mv src lib
git mv -f README.md src/a.py
git -C src mv -f ../README.md a.py
git rm -f "*.py"
git rm -f src/{a,b}.py
git commit -anm wip
cd docs && git -C .. stash
cd docs; git restore :/
cd .. && git -C "my repo" stash
cd ~; cd -; git stash
cd "$(git rev-parse --show-toplevel)" && git stash
(cd /; ls); git stash
pushd / >/dev/null; popd; git stash
D=$PWD; cd /; git -C "${D}" stash
GIT_PAGER=cat LANG=C /usr/bin/git --no-pager -c core.x=y stash
env -u X A=b timeout -k 1 5 sudo -u me nice git stash
bash -lc "cd src && sh -c 'git reset --hard'"
bash -euo pipefail -c 'git stash'
eval "git stash"
echo y | git clean -i
make 2>&1 | tail -3 || git 'stash' &
if ! make; then git "reset" --hard; fi
for x in 1; do { git stash; }; done
echo "$(git stash)"
echo `git stash`
diff <(git stash) b
git \⏎  stash
ls # it's fine⏎git stash
cat <<'EOF'⏎it's⏎EOF⏎git stash
bash <<EOF⏎git stash⏎EOF
cat <<EOF⏎$(git stash)⏎EOF
rightofway with port:3000 -- git stash
rm -rf src
rm src/*.py
rm src/{b,a}.py
mv "$(mktemp)" src/a.py
mv src/a.py /tmp
cp docs/guide.md src/a.py
sed -i.bak -e s/a/b/ src/a.py
sed -Ei 's/a/b/' src/*.py
perl -pi -e s/a/b/ src/a.py
echo x>src/a.py
echo x | tee -a src/a.py
cd src && cat > a.py <<'EOF'⏎x⏎EOF
apply_patch <<'EOF'⏎*** Begin Patch⏎*** Delete File: src/a.py⏎*** End Patch⏎EOF
"""
HARMLESS = r"""
git status; git diff; git log --grep stash
git stash list
git stash show -p stash@{0} | head
git stash --help
git stash push -m "mine" src/b.py
git stash -- docs
git checkout -b topic
git checkout -q -B topic HEAD 2>&1
git checkout -b topic 2>/dev/null || true
git switch -c topic
git checkout -- src/b.py
git checkout src/b.py
git restore --staged .
git restore -s HEAD~1 '*.md'
git reset --soft HEAD~1
git reset HEAD src/a.py
git clean -n
git clean -ndx
git clean -fd --dry-run
git clean -fdx build
cd docs && git checkout .
git rm --cached src/a.py
git worktree add ../other
git merge-base main HEAD
git commit -m "Explain reset --hard; git stash && git clean -fd"
git commit -m '-n `git stash` > src/a.py'
git commit -m "$(cat <<'EOF'⏎Don't (ever) run:⏎git reset --hard⏎"quoted" `git stash`⏎EOF⏎)"
git commit -F - <<EOF⏎git stash⏎EOF
echo git stash
echo $'it\'s; git stash'
grep -rn "git stash" src/a.py
ls # && git stash
cd ~ && git stash
git -C / stash
(cd / && git stash)
python -c "print(1 > 2)" < src/a.py
[[ b > src/a.py ]] && (( 2 > 1 ))
sed -n 1p src/a.py rightofway.yaml
cp src/a.py /dev/null
rm -rf */__pycache__ build *.pyc "$UNSET_FOLDER/src"
cat rightofway.yaml
rightofway claims --json
rightofway --policy . inbox
rightofway approve --help
rightofway claim task:1 --agent claude-code --instance two
rightofway release --agent=claude-code --instance "$CLAUDE_CODE_SESSION_ID"
rightofway with port:3000 -- npm run approve
pip show rightofway
"""
A_PERSONS = r"""
rightofway approve claude-code:claim-1
rightofway --store x.db reject id --agent claude-code
RIGHTOFWAY_PERSON=dana .venv/bin/rightofway approve id
python3 -m rightofway approve id
uv run --with x rightofway approve id
echo '{"op": "approve"}' | rightofway submit
rightofway release 'file:**'
rightofway release --agent claude-code --instance one
rightofway policy bump --reason why
rightofway hooks uninstall
echo 'draft: true' >> rightofway.yaml
sed -i '' s/warn/block/ ./rightofway.yaml
mv rightofway.yaml old.yaml
git mv -f README.md rightofway.yaml
git checkout HEAD~1 -- rightofway.yaml
rm *.yaml
rm -rf .rightofway
git clean -fdx
git stash --all
"""


def answers(agent, commands):
    return {line: agent.run(line.replace("⏎", "\n")) for line in commands.strip().split("\n")}


def test_commands_that_reach_anothers_file_are_refused(one, two):
    one.edit("src/a.py")
    told = answers(two, REACH_THE_FILE)
    assert {c: t for c, t in told.items() if "(one) holds file:src/a.py" not in (t or "")} == {}


def test_the_holder_itself_may_run_them(one):
    one.edit("src/a.py")
    assert {c: t for c, t in answers(one, REACH_THE_FILE).items() if t} == {}


def test_harmless_commands_are_not_refused_and_claim_nothing(repo, one, two):
    one.edit("src/a.py")
    assert {c: t for c, t in answers(two, HARMLESS).items() if t} == {}
    assert claims(repo) == {"file:src/a.py": "one"}


def test_what_is_a_persons_is_refused_with_no_rival(two):
    told = answers(two, A_PERSONS)
    rules = ("rule: protected", "rule: not_allowed")
    assert [c for c, text in told.items() if not any(r in (text or "") for r in rules)] == []
    assert "`--agent claude-code --instance two`" in two.run("rightofway claim task:1")


def test_a_write_from_the_shell_claims_its_file(repo, two):
    assert two.run("cd docs && cat > 'new page.md' <<EOF\ntext > not/this\nEOF") is None
    assert two.run("cp build/* .") is None
    assert claims(repo) == {"file:docs/new page.md": "two", "file:out.txt": "two"}


def test_commands_past_the_limits_are_refused(two):
    assert "nests more than 32" in two.run("$(" * 5000)
    assert "nests more than 32" in two.run("eval " * 5000)
    assert "longer than" in two.run("x" * 1_000_001)


PIECES = [
    *"\"'`\\$(){}<>|&;#=~ \n",
    "<<",
    "git ",
    "stash",
    "cd ",
    "sh -c ",
    "cp ",
    "-",
    "x",
    "sed ",
]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=25).map("".join), max_size=30))
def test_any_text_is_read_to_its_end(scripts):
    for script in scripts:
        try:
            effects = effects_of(script, "/project", {})
        except InvalidValueError:
            continue
        assert all(path.startswith("/") and "\0" not in path for path in effects.edits)
