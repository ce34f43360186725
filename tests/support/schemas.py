"""Confluent's own serializers, and a small server that gives a Schema Registry's replies."""

import base64
import json
import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from confluent_kafka.schema_registry import SchemaRegistryClient, SchemaRegistryError
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_CONTEXT = SerializationContext("events", MessageField.VALUE)
MIXED_AVRO = {"age": "int", "income": ["null", "double"], "noise": "double", "city": "string"}
MIXED_AVRO |= {"label": "int"}
MIXED_PROTO = """syntax = "proto3";
    message Other { int32 n = 1; }
    message Event {
        int64 age = 1; optional double income = 2; double noise = 3;
        string city = 4; int32 label = 5;
    }"""


def avro_schema(fields, name="Event"):
    listed = [{"name": key, "type": kind} for key, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


def proto_class(folder, text, name="Event"):
    """Leaves event.proto and event.desc in the folder."""
    (folder / "event.proto").write_text(text)
    protoc = [sys.executable, "-m", "grpc_tools.protoc", "-I.", "--include_imports"]
    subprocess.run([*protoc, "-oevent.desc", "event.proto"], cwd=folder, check=True)
    pool = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString(
        (folder / "event.desc").read_bytes()
    ).file:
        pool.AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


class _Replies(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        status, body = self.server.answer(self.path, self.headers.get("Authorization"))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


class Registry(ThreadingHTTPServer):
    def __init__(self, login):
        super().__init__(("127.0.0.1", 0), _Replies)
        self.client = SchemaRegistryClient.new_client({"url": "mock://"})
        self.requests, self.outage, self._login = [], None, login

    def avro(self, schema, records):
        serialize = AvroSerializer(
            self.client, json.dumps(schema) if type(schema) is dict else schema
        )
        return [serialize(record, _CONTEXT) for record in records]

    def protobuf(self, kind, records):
        serialize = ProtobufSerializer(kind, self.client)
        return [serialize(kind(**record), _CONTEXT) for record in records]

    def answer(self, path, authorization):
        if self._login and authorization != f"Basic {base64.b64encode(self._login).decode()}":
            return 401, {"error_code": 401, "message": "Unauthorized"}
        if self.outage:
            return self.outage, {"error_code": self.outage, "message": "Not now"}
        try:
            if asked := re.match(r"/schemas/ids/(\d+)", path):
                return 200, self.client.get_schema(int(asked[1])).to_dict()
            subject, version = re.match(r"/subjects/(.+)/versions/(\d+)", path).groups()
            return 200, self.client.get_version(unquote(subject), int(version)).schema.to_dict()
        except SchemaRegistryError:
            return 404, {"error_code": 40403, "message": "Schema not found"}


@contextmanager
def serving_registry(login=None, tls=None):
    with Registry(login) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url = f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
