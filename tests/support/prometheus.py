"""A real Prometheus that scrapes one daemon."""

import subprocess
from contextlib import contextmanager

import requests
import yaml

from stream_logit.demo.ports import free_port
from tests.support.processes import ROOT
from tests.support.services import program


@contextmanager
def scraping(daemon, folder):
    """Yields a function from a PromQL query to its values."""
    settings = yaml.safe_load((ROOT / "config/prometheus.yml").read_text())
    settings["global"]["scrape_interval"], settings["rule_files"] = "1s", []
    settings["scrape_configs"][0]["static_configs"] = [{"targets": [daemon.url.split("//")[1]]}]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(settings))
    address, http = f"127.0.0.1:{free_port()}", requests.Session()
    http.trust_env = False

    def query(expression):
        try:
            reply = http.get(f"http://{address}/api/v1/query", params={"query": expression})
        except requests.ConnectionError:
            return []
        assert reply.status_code in (200, 503), reply.text
        return (
            [float(each["value"][1]) for each in reply.json()["data"]["result"]] if reply.ok else []
        )

    options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--log.level=error"]
    command = [program("prometheus"), *options, f"--web.listen-address={address}"]
    with subprocess.Popen(command, cwd=folder) as server:
        try:
            yield query
        finally:
            server.kill()
