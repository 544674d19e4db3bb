"""Where a SQLite store may live."""

from __future__ import annotations

from pathlib import Path

from rightofway.values.errors import StoreError

FOLDER = ".rightofway"
_MOUNTS = Path("/proc/self/mounts")
_NETWORK = {
    *("nfs", "nfs4", "cifs", "smb3", "smbfs", "afs", "ceph", "lustre"),
    *("fuse.sshfs", "fuse.glusterfs", "fuse.s3fs", "fuse.gcsfuse", "fuse.rclone"),
}


def make_folder(folder: Path) -> None:
    """A new folder is private, and the default one is kept out of git."""
    if not folder.is_dir():
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if folder.name == FOLDER:
            (folder / ".gitignore").write_text("*\n")


def refuse_network_disk(path: Path, mounts: Path = _MOUNTS) -> None:
    """WAL needs shared memory, so two machines on one file would each think they were alone."""
    system = "a network share" if path.drive.startswith("\\\\") else None
    if mounts.exists():
        deepest, here = 0, f"{path}/"
        for line in mounts.read_text(errors="replace").splitlines():
            _, point, kind, *_ = line.split(" ")
            point = point.replace("\\040", " ").rstrip("/") + "/"
            if len(point) >= deepest and here.startswith(point):
                deepest, system = len(point), kind if kind in _NETWORK else None
    if system is not None:
        raise StoreError(
            f"The store {path} is on a network file system ({system}), where SQLite's locks are "
            "not safe. Put it on a local disk, or use PostgreSQL for several machines."
        )
