"""The files around a SQLite store: its folder, the disk that it may be on, and its write lock."""

from __future__ import annotations

import os
import re
import sys
import threading
from pathlib import Path

from rightofway.values.errors import StoreError

if sys.platform == "win32":
    LOCK_EX = LOCK_NB = LOCK_UN = 0

    def flock(fd: int, operation: int, /) -> None:
        """Without flock, SQLite's busy handler does the queueing."""

else:
    from fcntl import LOCK_EX, LOCK_NB, LOCK_UN, flock

FOLDER = ".rightofway"
_MOUNTS = Path("/proc/self/mounts")
# How the list of mounts writes a space, a tab, a newline and a backslash.
_ESCAPE = re.compile(rb"\\([0-3][0-7]{2})")
# Types of file system that are refused, without any `fuse.` in front.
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
    """Makes a private folder if there is none. The default folder is also kept out of git."""
    if not folder.is_dir():
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if folder.name == FOLDER:
            (folder / ".gitignore").write_text("*\n")


def refuse_network_disk(path: Path) -> None:
    """Refuses a path on a network disk, or in a folder that a virtual machine shares.

    WAL needs shared memory, so two kernels on one file would each think they were alone. No other
    journal mode would help on a share, since file locks do not cross from host to guest either.
    """
    system = _file_system(path, _MOUNTS)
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
    """Returns the type of the mount that holds `path`, or "" where the system does not say."""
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


class FairFileLock:
    """A fair lock between processes, with a time-out. One thread at a time may use an instance.

    SQLite's busy handler sleeps and polls, so a busy process can starve the rest for seconds. Here
    a process blocks on the gate, then on the write lock, then frees the gate. A process that has
    just committed must therefore queue behind the one in the gate. The kernel frees both locks if
    their holder dies.
    """

    def __init__(self, gate: Path, write: Path) -> None:
        self._gate = os.open(gate, os.O_RDWR | os.O_CREAT, 0o600)
        self._write = os.open(write, os.O_RDWR | os.O_CREAT, 0o600)
        # `flock` cannot time out, so a thread blocks in it and the caller waits on that thread.
        # Code enters `_lock`, not `_state`: a signal can interrupt a `Condition` and leave it held.
        self._lock = threading.RLock()
        self._state = threading.Condition(self._lock)
        self._waiter: threading.Thread | None = None
        self._queued = False
        self._wanted = False
        self._closed = False
        self._fault: OSError | None = None

    def acquire(self, seconds: float) -> bool:
        """Takes the lock, or returns False after `seconds`. After an exception, call `abandon`."""
        if not self._queued and self._pass(LOCK_EX | LOCK_NB):
            return True
        with self._lock:
            if self._waiter is None or not self._waiter.is_alive():
                self._waiter = threading.Thread(target=self._queue, daemon=True)
                self._waiter.start()
            self._queued = self._wanted = True
            self._state.notify_all()
            passed = self._state.wait_for(lambda: not self._queued, seconds)
            self._wanted = False
            fault, self._fault = self._fault, None
            if fault is not None:
                raise fault
            return passed

    def release(self) -> None:
        flock(self._write, LOCK_UN)

    def abandon(self) -> None:
        """Gives up the lock or the place in the queue, wherever `acquire` was interrupted."""
        with self._lock:
            self._wanted = False
            self.release()
            if self._queued:
                self._state.notify_all()
            else:
                flock(self._gate, LOCK_UN)

    def _pass(self, mode: int) -> bool:
        try:
            flock(self._gate, mode)
        except BlockingIOError:
            return False
        try:
            flock(self._write, mode)
        except BlockingIOError:
            return False
        finally:
            flock(self._gate, LOCK_UN)
        return True

    def _queue(self) -> None:
        while True:
            with self._lock:
                self._state.wait_for(lambda: self._queued or self._closed)
                if self._waiter is not threading.current_thread():
                    return
                if self._closed:
                    self._close_files()
                    return
            try:
                self._pass(LOCK_EX)
            except OSError as error:
                self._fault = error
            with self._lock:
                if not self._wanted:
                    self.release()
                self._queued = False
                self._state.notify_all()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._waiter is None:
                self._close_files()
            self._state.notify_all()

    def disown(self) -> None:
        """Closes a forked child's copies of the files, which would keep the parent's locks."""
        self._close_files()

    def _close_files(self) -> None:
        os.close(self._gate)
        os.close(self._write)
