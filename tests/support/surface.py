"""What a program can rely on, as plain data. `tests/released/` holds it for each release."""

import dataclasses
import inspect
import json
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import typer.main
from prometheus_client.parser import text_string_to_metric_families
from pydantic import BaseModel

import stream_logit
from stream_logit.cli.main import app
from tests.support.manual import blocks
from tests.support.processes import ROOT
from tests.support.services import unavailable

_LABELS_FROM_DATA = ("name", "feature")
# The breaks that are meant, in each part, by the name that CHANGELOG.md gives them.
INTENDED = {
    "settings": {
        "rejected.keep_payload": "/rejected.keep_payload was True, and is False",
        "publish.every_seconds": "/publish.every_seconds was 10.0, and is 'auto'",
        "history.every_seconds": "/history.every_seconds was 600.0, and is 'auto'",
    },
    "metrics": {
        "date": "/stream_logit_warnings/series lost kind=date,name=*",
        "id": "/stream_logit_warnings/series lost kind=id,name=*",
        "mixed": "/stream_logit_warnings/series lost kind=mixed,name=*",
    },
}


def releases(part):
    files = sorted((ROOT / "tests/released").glob("*.json"))
    return [json.loads(file.read_text("utf-8"))[part] for file in files]


def unpacked(commit, folder):
    """The folder, with that commit's package in it."""
    if (folder / "stream_logit").exists():
        return folder
    archive = ["git", "archive", commit, "stream_logit"]
    found = subprocess.run(archive, cwd=ROOT, capture_output=True)
    if found.returncode:
        unavailable(f"the history does not hold commit {commit}")
    with tempfile.TemporaryDirectory(dir=folder) as draft:
        subprocess.run(["tar", "-x"], input=found.stdout, cwd=draft, check=True)
        with suppress(OSError):  # another worker was first
            Path(draft, "stream_logit").rename(folder / "stream_logit")
    return folder


def _parameters(function):
    """By name: its place among those that can be given without a name, and its default."""
    return {
        each.name: {
            "place": None if each.kind == each.KEYWORD_ONLY else place,
            "default": "required" if each.default is each.empty else repr(each.default),
        }
        for place, each in enumerate(inspect.signature(function).parameters.values())
    }


def _members(kind):
    members = {"bases": [base.__name__ for base in kind.__mro__]}
    if issubclass(kind, BaseModel):
        members["fields"] = list(kind.model_fields)
    elif dataclasses.is_dataclass(kind):
        members["fields"] = [f.name for f in dataclasses.fields(kind) if f.name[0] != "_"]
    ours = [base for base in kind.__mro__ if base.__module__.startswith("stream_logit.")]
    inherited = [name for base in ours[1:] for name in vars(base) if name != "__init__"]
    for name in dict.fromkeys([*vars(kind), *inherited]):
        special = name in ("__enter__", "__exit__") or (name == "__init__" and len(members) == 1)
        if special or not (name.startswith(("_", "model_")) or name in members.get("fields", ())):
            member = getattr(kind, name)
            members[name] = _parameters(member) if callable(member) else "attribute"
    return members


def python_names():
    found = {name: getattr(stream_logit, name) for name in stream_logit.__all__}
    return {n: _members(x) if inspect.isclass(x) else _parameters(x) for n, x in found.items()}


def commands():
    def described(place, parameter):
        positional = parameter.param_type_name == "argument"
        return {
            "place": place if positional else None,
            "default": "required" if parameter.required else repr(parameter.default),
            "takes_value": not getattr(parameter, "is_flag", False),
        }

    group = typer.main.get_command(app)
    return {
        name: {o: described(at, p) for at, p in enumerate(command.params) for o in p.opts}
        for name, command in ({"": group} | group.commands).items()
    }


def settings(values=None, prefix=""):
    """Each one's default."""
    found = {}
    for key, value in (values or stream_logit.Settings().model_dump(mode="json")).items():
        nested = isinstance(value, dict) and value
        found |= settings(value, f"{prefix}{key}.") if nested else {prefix + key: repr(value)}
    return found


def shape(value):
    """The keys of a JSON value, and the type at each."""
    if isinstance(value, dict):
        return {key: shape(item) for key, item in value.items()}
    return "number" if type(value) in (int, float) else type(value).__name__


def metrics(text):
    """Each one's type, and its series by their labels."""
    found = {}
    for family in text_string_to_metric_families(text):
        for name, labels, *_ in family.samples:
            labels |= dict.fromkeys(labels.keys() & _LABELS_FROM_DATA, "*")
            series = found.setdefault(name, {"type": family.type, "series": {}})["series"]
            series[",".join(f"{key}={labels[key]}" for key in sorted(labels))] = True
    return found


def routes(daemon, record):
    replies = {f"GET {path}": daemon.get(path) for path in ("/", "/healthz", "/readyz", "/metrics")}
    replies |= {
        "GET /model": daemon.get("/model"),
        "POST /predict": daemon.post("/predict", json=record),
        "POST /predict, a list": daemon.post("/predict", json=[record]),
        "POST /predict, nothing known": daemon.post("/predict", json={"other": 1}),
        "POST /predict, no JSON": daemon.post("/predict", data=b"{"),
    }
    return {
        route: {
            "status": reply.status_code,
            "type": (kind := reply.headers["Content-Type"].partition(";")[0]),
            "etag": "ETag" in reply.headers,
            "body": shape(reply.json()) if kind == "application/json" else None,
        }
        for route, reply in replies.items()
    }


def short_scorer():
    return blocks("serving.md", "python")[0]


def breaks(released, now, path=""):
    """What `now` lacks or has changed. It may offer more, but ask for no more."""
    if released == "required" and path.endswith("/default"):
        return []
    if isinstance(released, list) and isinstance(now, list):
        return [f"{path} lost {item}" for item in released if item not in now]
    if not (isinstance(released, dict) and isinstance(now, dict)):
        return [] if released == now else [f"{path} was {released}, and is {now}"]
    found = [
        f"{path}/{key} is new and required"
        for key, value in now.items()
        if key not in released and isinstance(value, dict) and value.get("default") == "required"
    ]
    for key, value in released.items():
        found += breaks(value, now[key], f"{path}/{key}") if key in now else [f"{path} lost {key}"]
    return found


def surprises(part, now):
    """The breaks of any release that are not intended, and intended ones that are not there."""
    found = {each for released in releases(part) for each in breaks(released, now)}
    return found ^ set(INTENDED.get(part, {}).values())
