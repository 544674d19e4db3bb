"""Whether a store has been used, and closing one that has not, so that nothing falls back on it."""

from __future__ import annotations

from rightofway.store.base import WHOLE_WORLD, Reader, Store
from rightofway.values.errors import StoreError

# In the place of where a store has moved to: it was made for a copy, which has not committed.
UNFILLED = "nowhere"


def moved_to(reader: Reader) -> str | None:
    place: str | None = reader.rows("SELECT moved_to FROM store")[0][0]
    return place


def is_used(reader: Reader) -> bool:
    """Whether it has logged more than policies and their sign-off."""
    return bool(reader.row("SELECT 1 FROM log WHERE type NOT IN ('policy', 'signoff') LIMIT 1"))


def is_deciding(store: Store) -> bool:
    with store.reading() as reader:
        return moved_to(reader) is None and is_used(reader)


def retire_if_unused(store: Store, successor: str) -> None:
    def is_open_and_unused(reader: Reader) -> bool:
        return moved_to(reader) is None and not is_used(reader)

    # Most calls change nothing, and need not hold up the store's writers.
    with store.reading() as reader:
        if not is_open_and_unused(reader):
            return
    with store.transaction([WHOLE_WORLD]) as tx:
        if is_open_and_unused(tx):
            tx.run("UPDATE store SET moved_to = ?", (successor,))


def refuse_if_retired_unused(store: Store) -> None:
    """Its answers would be those of an empty store, so it is not even read."""
    with store.reading() as reader:
        successor = moved_to(reader)
        if successor is None or is_used(reader):
            return
    if successor == UNFILLED:
        raise StoreError(
            f"The store {store.location} is empty, since the copy or restore into it has not "
            "finished. Wait for it, run that command again, or delete this store."
        )
    raise StoreError(
        f"The store {store.location} was retired unused, and the work has moved to {successor}. "
        "Name that one with RIGHTOFWAY_STORE, --store or `store=`. Only if that one was a trial, "
        "delete the retired file and run `rightofway store create`."
    )
