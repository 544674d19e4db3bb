"""Two agents want one room. The second takes the next free slot, and the first moves its own."""

from pathlib import Path
from tempfile import TemporaryDirectory

import rightofway

POLICY = """
policy_version: 1
ladder:
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
"""
ROOM = "room:oak"

with TemporaryDirectory() as folder:
    policy = Path(folder, "rightofway.yaml")
    policy.write_text(POLICY)
    with rightofway.open(policy, create=True) as row:
        sales, hiring = row.agent("sales"), row.agent("hiring")
        sales.book(ROOM, "2030-03-01T15:00", "2030-03-01T16:00", zone="Europe/Paris", key="demo")

        # Half past nine in New York is half past three in Paris.
        morning = ("2030-03-01T09:30", "2030-03-01T10:15")
        lost = hiring.book(ROOM, *morning, zone="America/New_York", key="interview")
        print(lost)
        hiring.book(ROOM, lost.suggestion.start, lost.suggestion.end, key="interview")

        print(sales.book(ROOM, "2030-03-01T14:30Z", "2030-03-01T15:30Z", key="a", replaces="demo"))
        print(sales.book(ROOM, "2030-03-01T13:30Z", "2030-03-01T14:30Z", key="b", replaces="demo"))

        for booking in sales.bookings(ROOM).bookings:
            print(booking.start, booking.end, booking.id)
