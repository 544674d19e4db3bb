from collections import Counter

import pytest
from proof import coding

from rightofway.integrations.hooks import versions


def test_every_version_is_in_the_tree_in_a_commit_or_can_be_restored(tmp_path):
    counts = sum((coding.run(seed, tmp_path / str(seed)) for seed in range(4)), Counter())
    wanted = ["command refused", "edit refused", "changes told", "versions restored", "stop"]
    assert [name for name in wanted if not counts[name]] == []


def test_the_sessions_notice_a_hook_that_keeps_the_wrong_content(tmp_path, monkeypatch):
    monkeypatch.setattr(
        versions.zlib, "compress", lambda *_, real=versions.zlib.compress: real(b"")
    )
    with pytest.raises(AssertionError):
        coding.run(0, tmp_path)
