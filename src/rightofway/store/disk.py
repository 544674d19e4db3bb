"""Where a SQLite store may live."""

from __future__ import annotations

import os
import re
from pathlib import Path

from rightofway.values.errors import StoreError

FOLDER = ".rightofway"
_MOUNTS = Path("/proc/self/mounts")
# How that file writes a space, a tab, a newline and a backslash.
_ESCAPE = re.compile(rb"\\([0-3][0-7]{2})")
# These two hold types of file system, without any `fuse.` in front.
_NETWORK = {
    *("nfs", "nfs4", "cifs", "smb", "smb3", "smbfs", "afs", "ceph", "lustre"),
    *("sshfs", "glusterfs", "s3fs", "gcsfuse", "rclone"),
}
_VM_SHARES = {
    # QEMU, Lima, Podman, OrbStack and WSL.
    *("virtiofs", "virtio_fs", "9p", "v9fs", "drvfs"),
    # Docker Desktop.
    *("grpcfuse", "fakeowner", "osxfs"),
    # VirtualBox, Parallels and VMware.
    *("vboxsf", "prl_fs", "prl_fsd", "vmhgfs", "vmhgfs-fuse"),
}


def make_folder(folder: Path) -> None:
    """A new folder is private, and the default one is kept out of git."""
    if not folder.is_dir():
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if folder.name == FOLDER:
            (folder / ".gitignore").write_text("*\n")


def refuse_network_disk(path: Path, mounts: Path | None = None) -> None:
    """WAL needs shared memory, so two kernels on one file would each think they were alone.

    No other journal mode would help on a virtual machine's share, since file locks do not cross
    between its host and its guest either.
    """
    system = _file_system(path, mounts or _MOUNTS)
    if system.removeprefix("fuse.") in _VM_SHARES:
        raise StoreError(
            f"The store {path} is in a folder that a virtual machine or container shares with its "
            f"host ({system}), where SQLite's locks are not safe. Name a store on the machine's "
            "own disk or a Docker volume, with RIGHTOFWAY_STORE, or use PostgreSQL or `rightofway "
            "serve` to reach it from both sides. If it has been used, move it with `rightofway "
            "store copy` on the host: a new store would not know what has been paid."
        )
    if system.removeprefix("fuse.") in _NETWORK:
        raise StoreError(
            f"The store {path} is on a network file system ({system}), where SQLite's locks are "
            "not safe. Put it on a local disk, or use PostgreSQL for several machines."
        )


def _file_system(path: Path, mounts: Path) -> str:
    """The type of the mount that holds `path`. Empty where the system does not say."""
    system = "smb" if path.drive.startswith("\\\\") else ""
    if mounts.exists():
        deepest, here = 0, os.fsencode(f"{path}/")
        for line in mounts.read_bytes().splitlines():
            source, point, kind, *_ = line.split(b" ")
            point = _ESCAPE.sub(lambda code: bytes([int(code[1], 8)]), point).rstrip(b"/") + b"/"
            if len(point) >= deepest and here.startswith(point):
                # A FUSE mount that has no subtype is known by its source.
                deepest, system = len(point), os.fsdecode(source if kind == b"fuse" else kind)
    return system
