"""A reverse proxy on loopback, which serves a server by HTTPS under a path."""

import ssl
import subprocess
import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_PATH = "/tools/row"
_MAKE = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"


class Proxy(ThreadingHTTPServer):
    """Set `loses_a_reply`, and the next POST reaches the server while its sender gets a 502."""

    def __init__(self, url, folder):
        super().__init__(("127.0.0.1", 0), _Forwarding)
        pem, key = folder / "proxy.pem", folder / "proxy.key"
        subprocess.run(
            [*_MAKE.split(), "-out", pem, "-keyout", key], check=True, capture_output=True
        )
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(pem, key)
        self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.target, self.loses_a_reply = url.removeprefix("http://"), False
        self.url = f"https://127.0.0.1:{self.server_address[1]}{_PATH}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def handle_error(self, request, client_address):
        """A browser hangs up once on a self-signed certificate, and that is no fault."""

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class _Forwarding(BaseHTTPRequestHandler):
    def do_GET(self):
        if not self.path.startswith(f"{_PATH}/"):
            self.send_error(404)
            return
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        onward = HTTPConnection(self.server.target)
        headers = {**self.headers, "X-Forwarded-Proto": "https"}
        onward.request(self.command, self.path.removeprefix(_PATH), body, headers)
        reply = onward.getresponse()
        content = reply.read()
        onward.close()
        if self.command == "POST" and self.server.loses_a_reply:
            self.server.loses_a_reply = False
            self.send_error(502)
            return
        self.send_response_only(reply.status)
        for name, value in reply.getheaders():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def do_POST(self):
        self.do_GET()

    def log_message(self, *parts):
        """Keeps the access log out of the tests' output."""
