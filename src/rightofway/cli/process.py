"""Runs a command as a shell would, in a process group that can be stopped as a whole."""

from __future__ import annotations

import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from rightofway.cli import output

_PASSED_ON = ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "TSTP", "WINCH")
_GRACE_SECONDS = 5
_POLL_SECONDS = 0.02
# The watchdog leads the group. If this process dies, its input ends, and it kills the group.
_WATCHDOG = f"trap '' {' '.join(_PASSED_ON)} TTIN TTOU; echo; read -r _ || kill -s KILL 0"


@contextmanager
def handling(numbers: Iterable[int], handler: Callable[[int], object]) -> Iterator[None]:
    """Handles signals for a while. One that is ignored, as under `nohup`, stays so."""
    heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
    before = {n: signal.signal(n, lambda number, frame: handler(number)) for n in heeded}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


def run(words: Sequence[str], environment: Mapping[str, str], must_stop: Callable[[], bool]) -> int:
    """Runs the command, and returns its exit status as a shell would report it."""
    pipe = subprocess.PIPE
    with subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG], stdin=pipe, stdout=pipe, process_group=0
    ) as watchdog:
        assert watchdog.stdout is not None
        watchdog.stdout.readline()
        group = watchdog.pid
        numbers = [signal.Signals[f"SIG{name}"] for name in _PASSED_ON]
        with handling(numbers, lambda number: os.killpg(group, number)):
            try:
                child = subprocess.Popen(
                    words, env=environment, process_group=group, close_fds=False
                )
            except OSError as error:
                output.complain(f"{words[0]}: {error.strerror}.")
                return 127 if isinstance(error, FileNotFoundError) else 126
            child.returncode = status = _watch(child.pid, group, must_stop)
        _pass_terminal(group, os.getpgrp())
        if not must_stop():
            watchdog.communicate(b"\n")
    return status if status >= 0 else 128 - status


def _watch(child: int, group: int, must_stop: Callable[[], bool]) -> int:
    deadline = None
    while True:
        changed, status = os.waitpid(child, os.WNOHANG | os.WUNTRACED)
        if changed and not os.WIFSTOPPED(status):
            return os.waitstatus_to_exitcode(status)
        if changed:
            _resume(group, os.WSTOPSIG(status))
        if deadline is None and must_stop():
            deadline = time.monotonic() + _GRACE_SECONDS
            os.killpg(group, signal.SIGTERM)
        elif deadline is not None and time.monotonic() > deadline:
            os.killpg(group, signal.SIGKILL)
        time.sleep(_POLL_SECONDS)


def _resume(group: int, stopped_by: int) -> None:
    """Gives the command the terminal if it stopped for that. Otherwise, stops along with it."""
    if stopped_by == signal.SIGSTOP:
        return
    if stopped_by == signal.SIGTSTP or not _pass_terminal(os.getpgrp(), group):
        _pass_terminal(group, os.getpgrp())
        os.kill(os.getpid(), signal.SIGSTOP)
    os.killpg(group, signal.SIGCONT)


def _pass_terminal(giver: int, taker: int) -> bool:
    """Passes the terminal between process groups. Returns False if the giver does not have it."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTOU])
    try:
        with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
            if os.tcgetpgrp(terminal.fileno()) == giver:
                os.tcsetpgrp(terminal.fileno(), taker)
                return True
        return False
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
