"""A PostgreSQL cluster of one's own: on loopback, in a temporary folder, with a new password."""

import ctypes
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

_PR_SET_PDEATHSIG = 1


def find_programs():
    """The folder that has `initdb` and `postgres`, or None. Debian keeps it off the PATH."""
    if found := shutil.which("initdb"):
        return Path(found).resolve().parent
    installed = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    newest = max(installed, key=lambda path: float(path.parts[-3]), default=None)
    return newest and newest.parent


def _memory_folder():
    """A store is a hundred files, which some disks take half a second to make and delete."""
    shared = Path("/dev/shm")
    return shared if shared.is_dir() and shutil.disk_usage(shared).free > 2 * 1024**3 else None


def _end_with_parent():
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGQUIT)


class Cluster:
    """Without `fsync` it survives its own crash, but not the machine's."""

    def __init__(self, *, fsync=False):
        self.programs = find_programs()
        self.fsync = fsync
        # /tmp may never reach a disk.
        parent = "/var/tmp" if fsync else _memory_folder()
        self.folder = Path(tempfile.mkdtemp(prefix="rightofway-postgres-", dir=parent))
        self.password = secrets.token_hex(12)
        self.server = None
        self._as_owner = {"cwd": self.folder}
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"postgresql://tester:{self.password}@127.0.0.1:{self.port}/postgres"

    def __enter__(self):
        try:
            self._create()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error):
        self.crash()
        shutil.rmtree(self.folder)

    def _create(self):
        (self.folder / "password").write_text(self.password)
        if os.geteuid() == 0:
            # PostgreSQL refuses to run as root.
            import pwd

            nobody = pwd.getpwnam("nobody")
            self._as_owner.update(user=nobody.pw_uid, group=nobody.pw_gid, extra_groups=[])
            for path in (self.folder, self.folder / "password"):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        options = "-D data -U tester -A md5 --pwfile password -E UTF8 --locale C --no-sync"
        command = [self.programs / "initdb", *options.split()]
        made = subprocess.run(command, capture_output=True, text=True, **self._as_owner)
        assert made.returncode == 0, made.stderr

    def start(self):
        import psycopg

        settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
        }
        if not self.fsync:
            settings.update(fsync="off", max_wal_size="128MB")
        options = [f"--{name}={value}" for name, value in settings.items()]
        with (self.folder / "log").open("a") as log:
            self.server = subprocess.Popen(
                [self.programs / "postgres", "-D", "data", *options],
                stdout=log,
                stderr=log,
                preexec_fn=_end_with_parent,
                **self._as_owner,
            )
        while psycopg.pq.PGconn.ping(self.url.encode()) != psycopg.pq.Ping.OK:
            assert self.server.poll() is None, (self.folder / "log").read_text()
            time.sleep(0.02)

    def start_pooler(self, program, sessions):
        """Starts PgBouncer in transaction mode. Returns its process, and its port."""
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        (self.folder / "users").write_text(f'"tester" "{self.password}"\n')
        (self.folder / "pooler.ini").write_text(
            f"[databases]\npostgres = host=127.0.0.1 port={self.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = md5\nauth_file = users\n"
            f"pool_mode = transaction\ndefault_pool_size = {sessions}\n"
        )
        process = subprocess.Popen(
            [program, "--quiet", "pooler.ini"], preexec_fn=_end_with_parent, **self._as_owner
        )
        while True:
            assert process.poll() is None, "PgBouncer did not start"
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    return process, port
            time.sleep(0.02)

    def crash(self):
        """Stops at once, with no checkpoint and no goodbye."""
        if self.server is not None:
            self.server.send_signal(signal.SIGQUIT)
            self.server.wait()

    def new_store(self):
        """The URL of a store that does not exist yet."""
        return f"{self.url}?schema=s{secrets.token_hex(8)}"

    def connect(self):
        import psycopg

        return psycopg.connect(self.url, autocommit=True)

    def await_waiters(self, count):
        """Returns once this many sessions wait for a lock."""
        sql = "SELECT count(*) FROM pg_locks WHERE NOT granted"
        deadline = time.monotonic() + 60
        with self.connect() as db:
            while db.execute(sql).fetchone()[0] < count:
                assert time.monotonic() < deadline, "nobody came to wait for the lock"
                time.sleep(0.005)
