"""A SQLite store is refused where a host and its guest could both open it."""

import pytest

import rightofway
from rightofway.store import sqlite_files
from rightofway.store.sqlite import SqliteStore

SHARES = (
    *("virtiofs", "fuse.virtiofs", "9p", "grpcfuse", "fuse.grpcfuse", "fakeowner", "fuse.osxfs"),
    *("drvfs", "vboxsf", "prl_fs", "fuse.prl_fsd", "fuse.vmhgfs-fuse"),
)


@pytest.fixture
def mount(tmp_path, monkeypatch):
    def mount(*lines):
        (tmp_path / "mounts").write_text("\n".join(("/dev/vda / ext4 rw 0 0", *lines)))
        monkeypatch.setattr(sqlite_files, "_MOUNTS", tmp_path / "mounts")

    return mount


@pytest.mark.parametrize("kind", SHARES)
def test_a_share_is_refused_with_the_cure_and_left_untouched(mount, tmp_path, kind):
    mount(f"host {tmp_path}/share {kind} rw 0 0")
    with pytest.raises(rightofway.StoreError, match=rf"\({kind}\).*RIGHTOFWAY_STORE.*store copy"):
        SqliteStore(tmp_path / "share/.rightofway/store.db")
    assert not (tmp_path / "share").exists()


def test_a_share_is_found_behind_a_link_an_escape_or_plain_fuse(mount, tmp_path):
    mount(f"grpcfuse {tmp_path}/café\\040a\\011b fuse rw 0 0")
    (tmp_path / "link").symlink_to(tmp_path / "café a\tb")
    with pytest.raises(rightofway.StoreError, match="grpcfuse"):
        SqliteStore(tmp_path / "link/store.db")


def test_a_volume_inside_a_share_serves(mount, tmp_path):
    mount(f"host {tmp_path} virtiofs rw 0 0", f"/dev/vdb {tmp_path}/.rightofway ext4 rw 0 0")
    SqliteStore(tmp_path / ".rightofway/store.db").close()
    assert (tmp_path / ".rightofway/store.db").stat().st_size
