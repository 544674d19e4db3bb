"""A caller who goes quiet or goes away keeps nothing of the server's."""

import socket
import time

import pytest

from rightofway.server import limits
from support.serving import one_backend, payment


def connect(served):
    return socket.create_connection(("127.0.0.1", int(served.url.rpartition(":")[2])), 60)


@one_backend
def test_a_long_poll_that_hangs_up_frees_its_place(served):
    state, token = served.app.state.shared, served.row.tokens.create(agent="billing")
    state.waits = limits.ConcurrencyLimit(1, "long polls")
    client, path = served.http(token), "/v1/requests/billing:a"
    assert client.post("/v1/requests", json=payment("a", "900")).json()["status"] == "pending"
    with connect(served) as poll:
        poll.sendall(
            f"GET {path}?wait=60s HTTP/1.1\r\nAuthorization: Bearer {token}\r\n\r\n".encode()
        )
        while not len(state.watcher):
            time.sleep(0.002)
        assert client.get(f"{path}?wait=0.01s").status_code == 429
    codes = (time.sleep(0.01) or client.get(f"{path}?wait=0.01s").status_code for _ in range(500))
    assert 200 in codes
    assert not len(state.watcher)


@one_backend
@pytest.mark.parametrize("is_reused", [False, True])
@pytest.mark.parametrize("sent", [b"\r\n", b"GET /health HTTP/1.1\r\nHo"])
def test_half_sent_headers_time_out(served, monkeypatch, sent, is_reused):
    if not is_reused:
        monkeypatch.setattr(limits, "HEADER_SECONDS", 0.2)
    with connect(served) as connection:
        if is_reused:
            connection.sendall(b"GET /health HTTP/1.1\r\n\r\n")
            reply = b""
            while not reply.rstrip().endswith(b"}"):
                reply += connection.recv(4096)
            monkeypatch.setattr(limits, "HEADER_SECONDS", 0.2)
        connection.sendall(sent)
        assert connection.recv(4096) == b""
