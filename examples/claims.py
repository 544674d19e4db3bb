"""Three coding agents want overlapping files. They take turns, and no edit is lost."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import rightofway

POLICY = """
policy_version: 1
ladder:
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
"""
JOBS = {"formatter": "file:**/*.py", "refactorer": "file:src", "fixer": "file:src/cart.py"}


def work(row: rightofway.RightOfWay, cart: Path, name: str) -> None:
    with row.agent(name).claim(JOBS[name], wait="1m", reason=f"The {name} is at work.") as lease:
        text = cart.read_text()
        time.sleep(0.05)  # Without the claim, the others would read the same text meanwhile.
        cart.write_text(f"{text}# edited by the {name}, with token {lease.token}\n")


with TemporaryDirectory() as folder:
    policy, cart = Path(folder, "rightofway.yaml"), Path(folder, "src", "cart.py")
    policy.write_text(POLICY)
    cart.parent.mkdir()
    cart.touch()
    with rightofway.open(policy, create=True) as row:
        with row.agent("refactorer").claim("file:src", reason="Moving the cart."):
            print(row.agent("fixer").claim("file:src/cart.py"))

        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda name: work(row, cart, name), JOBS))
    print(cart.read_text(), end="")
    assert len(cart.read_text().splitlines()) == len(JOBS)
