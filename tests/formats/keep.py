"""Keeps a store of the present format on each back end, and what it answers.

Run it once, when a format is released, and add the format to RELEASED in support/released.py.

usage: python tests/formats/keep.py [FOLDER]
"""

import base64
import gzip
import json
import os
import re
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1]))
from rightofway.access import links
from rightofway.access.feeds import Feeds
from rightofway.access.tokens import Tokens
from rightofway.engine import archival
from rightofway.engine.simulation import START, Simulation
from rightofway.policy import loader
from rightofway.store import open_store, schema
from rightofway.values.times import DAY, HOUR
from rightofway.values.uids import DIGEST_CHARS
from support import open_work, workload
from support.postgres import Cluster
from support.released import DUMPED_SCHEMA

SEED, MOVES = 1, 300
POLICY = open_work.POLICY.replace(
    "        void:", "        mail: {limits: [{count: 5, per: 1d}], at_once: 2}\n        void:"
).replace("    room: {}\n", "    room: {}\n    desk: {mode: observe}\n")


def use_later_tables(engine):
    """Fills the tables and columns that the workload of format 1 does not reach."""

    def send(op, **request):
        caller = {} if "agent" in request else {"person": "dana"}
        decision = engine.submit({"op": op, **caller, **request})
        assert decision.status not in ("error", "denied", "lost"), decision.message

    mail = {"agent": "cash", "action": "mail", "resource": "invoice:8", "begin": True}
    send("act", **mail, key="mailed", params={"password": "not-kept"})
    send("finish", agent="cash", key="mailed", outcome="done")
    send("act", **mail | {"resource": "invoice:9"}, key="mailing")
    send("record", key="cheque", account="operating", resource="invoice:7", amount=7, reason="Due.")
    send("reverse", id="dana:cheque", amount=2)
    slot = open_work.SLOT | {"resource": "room:8"}
    send("book", agent="bank", key="first", **slot)
    later = {"start": "2031-05-02T09:00:00Z", "end": "2031-05-02T10:00:00Z"}
    send("book", agent="bank", key="moved", replaces="first", **slot | later)
    for agent in ("bank", "cash"):
        send("book", agent=agent, key="desk", **slot | {"resource": "desk:1"})
    busy = [["0" * DIGEST_CHARS, 1_950_000_000, 1_950_001_800]]
    calendar = {"resource": "room:8", "events": busy, "until": "2032-01-01T00:00:00Z"}
    send("import", **calendar, source="work")
    send("import", **calendar, source="home", upload="half", part=1, parts=2)
    for base in range(3):
        name = "A long name. " * 100 + str(base)
        send("update", agent="cash", resource="customer:1000", base=base, set={"name": name})
    send("sync", agent="cash", resource="customer:8", turn="t", take=True, values={"name": "Bo"})
    send("remember", agent="payer", subject="9", slot="languages", value="Welsh", ttl="30d")
    Feeds(engine).create("room:8", person="dana")
    links.sign_out(engine, "a cookie", HOUR)


def fill(location, archive):
    """Fills a new store, and returns what a test needs to know of it."""
    with Simulation(loader.parse(POLICY, "rightofway.yaml"), open_store(location)) as engine:
        work = workload.Workload(engine, SEED, versions=False)
        work.run(MOVES)
        archival.archive(engine.store, START + DAY, archive)
        open_work.leave(engine)
        use_later_tables(engine)
        tokens = Tokens(engine)
        live, revoked = tokens.create(agent="payer"), tokens.create(person="lee")
        tokens.revoke(revoked)
        asked = [{**q, "person": "dana"} for q in open_work.questions(sorted(dict(work.filed)))]
        return {
            "now": engine.now,
            "asked": asked,
            "answers": [engine.submit(question).to_json() for question in asked],
            "tokens": {"active": live, "revoked": revoked},
            "archive": base64.b64encode(archive.read_bytes()).decode(),
        }


def dump(cluster):
    options = ["--inserts", "--no-owner", "--schema", DUMPED_SCHEMA]
    address = ["-h", "127.0.0.1", "-p", str(cluster.port), "-U", "tester", "postgres"]
    text = subprocess.check_output(
        [cluster.programs / "pg_dump", *options, *address],
        env={**os.environ, "PGPASSWORD": cluster.password},
    )
    # Comments, psql's own commands and settings would tie the dump to one version of PostgreSQL.
    return re.sub(rb"(?m)^(--|\\(un)?restrict|SET ).*\n", b"", text)


def main(to=Path(__file__).parent):
    name = f"format-{schema.FORMAT}-open"
    if Path(to, f"{name}.db.gz").exists():
        sys.exit("That format is kept already, and must never be made again.")
    # The store names its archive, so that path is relative.
    with TemporaryDirectory() as folder, Cluster() as cluster, chdir(folder):
        path = Path(folder, "store.db")
        Path("archives").mkdir()
        places = {"sqlite": path, "postgres": f"{cluster.url}?schema={DUMPED_SCHEMA}"}
        known = {
            each: fill(place, Path("archives", f"{each}.gz")) for each, place in places.items()
        }
        files = {"db": path.read_bytes(), "sql": dump(cluster), "json": json.dumps(known).encode()}
    for suffix, content in files.items():
        Path(to, f"{name}.{suffix}.gz").write_bytes(gzip.compress(content, mtime=0))


if __name__ == "__main__":
    main(*sys.argv[1:])
