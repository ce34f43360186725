"""An OAuth token server on loopback. Its tokens are unsigned, which Kafka's validator allows."""

import json
import threading
import time
from base64 import b64encode, urlsafe_b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

SECRET = "hunter2"


def token(seconds):
    parts = ({"alg": "none"}, {"sub": "app", "iat": time.time() - 1, "exp": time.time() + seconds})
    return "".join(
        urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts
    )


@contextmanager
def token_server(seconds):
    """It has `url`, the tokens `issued`, and `is_down`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
            login = "Basic " + b64encode(f"app:{SECRET}".encode()).decode()
            is_right = self.headers["Authorization"] == login and form["grant_type"] == [
                "client_credentials"
            ]
            status, answer = 503 if server.is_down else 200 if is_right else 401, {"error": "no"}
            if status == 200:
                server.issued.append(token(seconds))
                answer = {"access_token": server.issued[-1], "expires_in": seconds}
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.issued, server.is_down = (
            f"http://127.0.0.1:{server.server_port}/token",
            [],
            False,
        )
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()
