"""Protobuf schemas, as `.proto` text or as descriptors, made into file descriptors."""

import base64
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool
from google.protobuf.message import DecodeError

from stream_logit.base.errors import quoted
from stream_logit.records.registry import Schema

_MAIN = "stream_logit_record.proto"
# A registry knows these without listing them as references.
_BUILT_IN = {
    "confluent/type/decimal.proto": """syntax = "proto3"; package confluent.type;
        message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }""",
    "confluent/meta.proto": """syntax = "proto3"; package confluent;
        import "google/protobuf/descriptor.proto";
        message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
        extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
        extend google.protobuf.FieldOptions { Meta field_meta = 1088; }""",
}


def from_file(file: Path) -> Any:
    """The last file of a descriptor set is the one that holds the messages."""
    data = file.read_bytes()
    if file.suffix == ".proto":
        return _link(_compile({_MAIN: data.decode("utf-8-sig")}, file.resolve().parent))
    try:
        return _link(descriptor_pb2.FileDescriptorSet.FromString(data).file)
    except DecodeError:
        raise ValueError("it is neither a .proto file nor a descriptor set") from None


def from_registry(schema: Schema) -> Any:
    sources = schema.imports | {_MAIN: schema.text}
    if "{" in schema.text:  # not every registry can answer with descriptors
        return _link(_compile(sources))
    try:
        files = [
            descriptor_pb2.FileDescriptorProto.FromString(base64.b64decode(text))
            for text in sources.values()
        ]
    except DecodeError:
        raise ValueError("it is not a Protobuf descriptor") from None
    for file, name in zip(files, sources, strict=True):
        file.name = name
    unlisted = {name for file in files for name in file.dependency} - sources.keys()
    imports = 'syntax = "proto3";' + "".join(f'import "{name}";' for name in sorted(unlisted))
    return _link([*(_compile({_MAIN: imports})[:-1] if unlisted else ()), *files])


def _compile(sources: dict[str, str], *folders: Path) -> list[Any]:
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch).resolve()
        for name, text in (_BUILT_IN | sources).items():
            file = (root / name).resolve()
            if root not in file.parents:
                raise ValueError(f"the import {quoted(name)} is not a relative path")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text, encoding="utf-8")
        command = [sys.executable, "-P", "-m", "grpc_tools.protoc", "--include_imports", "-oout"]
        command += [*(f"-I{folder}" for folder in (".", *folders)), _MAIN]
        done = subprocess.run(command, cwd=root, capture_output=True, text=True)
        if done.returncode:
            said = done.stderr.partition("\n")[0].replace(f"{_MAIN}:", "line ")
            raise ValueError(f"protoc says {quoted(said, 200)}")
        return list(descriptor_pb2.FileDescriptorSet.FromString((root / "out").read_bytes()).file)


def _link(files: Sequence[Any]) -> Any:
    pool, linked = descriptor_pool.DescriptorPool(), None
    try:
        for file in files:
            linked = pool.AddSerializedFile(file.SerializeToString())
    except TypeError as error:
        raise ValueError(str(error)) from None
    if linked is None or not linked.message_types_by_name:
        raise ValueError("it defines no message")
    return linked
