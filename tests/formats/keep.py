"""Keeps a store of the present format, and what it answers. Run it once, when a format is released.

usage: python tests/formats/keep.py
"""

import gzip
import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1]))
from rightofway.engine.simulation import Simulation
from rightofway.store import schema
from rightofway.store.sqlite import SqliteStore
from support import workload

HERE = Path(__file__).parent
SEED, MOVES = 1, 400


def questions(ids):
    yield from ({"op": "status", "id": each} for each in ids)
    yield {"op": "balance", "account": "operating"}
    yield from ({"op": op} for op in ("inbox", "claims", "bookings"))
    for number in "01":
        yield {"op": "get", "resource": f"customer:{number}"}
        yield {"op": "recall", "subject": number}


def main():
    name = HERE / f"format-{schema.FORMAT}"
    if name.with_suffix(".db.gz").exists():
        sys.exit("That format is kept already, and must never be made again.")
    with TemporaryDirectory() as folder:
        path = Path(folder) / "store.db"
        with Simulation(workload.policy(), SqliteStore(path)) as simulation:
            work = workload.Workload(simulation, SEED)
            work.run(MOVES)
            asked = [{**q, "person": "dana"} for q in questions(sorted(dict(work.filed)))]
            answers = [simulation.submit(question).to_json() for question in asked]
            kept = {"now": simulation.now, "asked": asked, "answers": answers}
        name.with_suffix(".db.gz").write_bytes(gzip.compress(path.read_bytes(), mtime=0))
    name.with_suffix(".json.gz").write_bytes(gzip.compress(json.dumps(kept).encode(), mtime=0))


if __name__ == "__main__":
    main()
