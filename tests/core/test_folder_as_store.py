"""A folder that is named as the store, as a mounted volume often is, gets the cure."""

import pytest

import rightofway
from rightofway.values.errors import StoreError


@pytest.mark.parametrize("named", ["volume", "volume/", "unmounted/"])
def test_a_folder_is_refused_and_nothing_is_made(named, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "volume").mkdir()
    (tmp_path / "rightofway.yaml").write_text("policy_version: 1\n")
    before = set(tmp_path.rglob("*"))

    with pytest.raises(StoreError, match=rf"is a folder.*{named.rstrip('/')}.store\.db"):
        rightofway.open(store=named, create=True)

    assert set(tmp_path.rglob("*")) == before
