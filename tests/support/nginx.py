"""A real nginx with the shipped example, on loopback."""

import socket
import subprocess
from contextlib import contextmanager, suppress

import trustme

from stream_logit.demo.ports import free_port
from tests.support.processes import ROOT
from tests.support.services import program
from tests.support.waiting import wait_for

LOGIN = {"username": "ops", "password": "open"}


@contextmanager
def proxying(url, folder):
    """Yields the prefix's URL, without its last slash. The authority is in `ca.pem`."""
    authority, port = trustme.CA(), free_port()
    issued = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(folder / "ca.pem")
    issued.cert_chain_pems[0].write_to_path(folder / "cert.pem")
    issued.private_key_pem.write_to_path(folder / "key.pem")
    (folder / "htpasswd").write_text("{username}:{{PLAIN}}{password}\n".format(**LOGIN))
    example = (ROOT / "config/nginx.conf").read_text()
    example = example.replace("/etc/nginx/stream-logit", str(folder))
    example = example.replace("443", f"127.0.0.1:{port}").replace(
        "http://127.0.0.1:9464", url.rstrip("/")
    )
    paths = "".join(
        f"{kind}_temp_path tmp;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (folder / "nginx.conf").write_text(
        "daemon off; master_process off; pid pid; error_log stderr; events {}\n"
        f"http {{ access_log off; {paths}\n{example}}}"
    )

    def listens():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    command = [
        program("nginx", "/usr/sbin/nginx"),
        "-p",
        folder,
        "-e",
        "stderr",
        "-c",
        "nginx.conf",
    ]
    with subprocess.Popen(command) as server:
        try:
            wait_for(listens)
            yield f"https://127.0.0.1:{port}/churn"
        finally:
            server.kill()
