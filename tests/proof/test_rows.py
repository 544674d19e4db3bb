"""Short sessions at a row. `python -m proof rows` plays many more."""

from collections import Counter

from proof import rows


def test_no_visit_is_lost_or_doubled_and_no_persons_note_is_overwritten():
    counts = sum(map(rows.run, range(5)), Counter())
    assert [fate for fate in rows.FATES if not counts[f"save: {fate}"]] == []
