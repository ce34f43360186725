"""TLS, SASL and ACLs, against a broker with the authorizer on."""

import re
from types import SimpleNamespace

import pytest
import stream_logit_scorer
import trustme
from confluent_kafka import admin
from cryptography.hazmat.primitives import serialization

from stream_logit import ModelFollower
from stream_logit.demo.ports import free_port
from tests.support import audit, certificates, joins, streams
from tests.support.kafka import Kafka
from tests.support.processes import ROOT
from tests.support.services import local_broker
from tests.support.waiting import wait_for

pytestmark = pytest.mark.xdist_group("secured")  # so that one broker serves them all
PASSWORD = "hunter2"
MESSAGES = audit.with_bad_ones(streams.mixed(300))
_MODULES = "org.apache.kafka.common.security"


def write_key_and_certificate(issued, path):
    key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None)
    layout = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8)
    text = key.private_bytes(*layout, serialization.NoEncryption())
    path.write_bytes(text + issued.cert_chain_pems[0].bytes())
    return str(path)


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """Whoever has not logged in may do everything, which is how the tests set things up."""
    folder, authority = tmp_path_factory.mktemp("secured"), trustme.CA()
    authority.cert_pem.write_to_path(trusted := str(folder / "ca.pem"))
    protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", "TLS": "SSL", "MUTUAL": "SSL"}
    protocols |= {"LOGIN": "SASL_SSL"}
    at = {name: f"127.0.0.1:{free_port()}" for name in protocols}
    broker = authority.issue_cert("127.0.0.1")
    properties = {
        "listeners": ",".join(f"{name}://{address}" for name, address in at.items()),
        "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
        "controller.quorum.voters": f"1@{at['CONTROLLER']}",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": write_key_and_certificate(broker, folder / "broker.pem"),
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": trusted,
        "ssl.principal.mapping.rules": "RULE:^.*$/app/",
        "listener.name.mutual.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        "listener.name.login.plain.sasl.jaas.config": (
            f'{_MODULES}.plain.PlainLoginModule required user_app="{PASSWORD}";'
        ),
    }
    users = []
    for bits in (256, 512):
        module = f"{_MODULES}.scram.ScramLoginModule required;"
        properties[f"listener.name.login.scram-sha-{bits}.sasl.jaas.config"] = module
        users += ["--add-scram", f"SCRAM-SHA-{bits}=[name=app,password={PASSWORD}]"]
    client = write_key_and_certificate(authority.issue_cert("app"), folder / "app.pem")
    with local_broker(folder, properties=properties, format_options=users):
        yield SimpleNamespace(
            kafka=Kafka(at["PLAINTEXT"]),
            at=at,
            trusted=trusted,
            client=client,
            authority=authority,
            broker=broker,
        )


def documented_acls(topic, who="daemon"):
    text = (ROOT / "docs/security.md").read_text().partition("## ACLs")[2]
    rows = re.findall(rf"\| {who} \| ([\w ]+) \| `(.+?)`(, prefixed)? \| (.+?) \|", text)
    assert len(rows) == {"daemon": 4, "`score`": 5}.get(who, 1)
    return [
        admin.AclBinding(
            admin.ResourceType[kind.upper().replace(" ", "_")],
            re.sub(r"<[\w.]+>", topic, pattern.replace("<output>", f"out-{topic}")),
            admin.ResourcePatternType["PREFIXED" if prefixed else "LITERAL"],
            "User:app",
            "*",
            admin.AclOperation[operation.replace("Configs", "_Configs").upper()],
            admin.AclPermissionType.ALLOW,
        )
        for kind, pattern, prefixed, operations in rows
        for operation in operations.split(", ")
    ]


def allowed_topic(secured, without=lambda acl: False):
    topic = secured.kafka.filled(MESSAGES)
    for granted in secured.kafka.admin.create_acls(
        [a for a in documented_acls(topic) if not without(a)]
    ).values():
        granted.result()
    return topic


def settings_for(secured, topic, listener="LOGIN", mechanism="PLAIN", **changes):
    client = {"security_protocol": "SSL", "ssl_cafile": secured.trusted}
    if listener == "MUTUAL":
        client["ssl_certfile"] = secured.client
    if listener == "LOGIN":
        client |= {"security_protocol": "SASL_SSL", "sasl_mechanism": mechanism}
        client |= {"sasl_plain_username": "app", "sasl_plain_password": PASSWORD}
    client = {key: value for key, value in (client | changes).items() if value}
    return {
        "kafka.bootstrap_servers": secured.at[listener],
        "kafka.topic": topic,
        "kafka.client": client,
    }


@pytest.mark.parametrize(
    "way",
    [("TLS",), ("MUTUAL",), *(("LOGIN", m) for m in ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"))],
    ids=str,
)
@pytest.mark.long
def test_it_runs_with_only_the_documented_acls(secured, start, cli, tmp_path, way):
    settings = settings_for(secured, topic := allowed_topic(secured), *way)
    daemon = start(settings | audit.PAYLOADS | {"log.level": "debug"})
    daemon.until_metric("checkpointed_records", 300)
    with ModelFollower(
        f"{topic}.weights", secured.at[way[0]], client=settings["kafka.client"]
    ) as follower:
        assert follower.wait().name == topic
    daemon.stop()
    assert not audit.objections(secured.kafka, topic, MESSAGES)
    commands = (
        ["check"],
        ["export", tmp_path / "a.npz"],
        ["reset", "--yes"],
        ["import", tmp_path / "a.npz"],
    )
    assert PASSWORD not in daemon.log + str([cli(*command, settings) for command in commands])


@pytest.mark.long
def test_a_join_needs_only_to_read_the_label_topic_too(secured, start):
    topic, (events, labels) = allowed_topic(secured), joins.clicks_and_labels(500)
    secured.kafka.send(topic, joins.messages(events))
    join = {"join.topic": secured.kafka.filled(joins.messages(labels)), "join.id": "id"}
    join |= {"join.window": "1m", "join.grace": "1s", "records.time": "time"}
    daemon = start(settings := settings_for(secured, topic) | join)
    assert daemon.exit_code() == 1 and "denied access" in daemon.log
    acls = documented_acls(join["join.topic"], "daemon with a join")
    for created in secured.kafka.admin.create_acls(acls).values():
        created.result()
    start(settings).until_metric("checkpointed_records", 500)


def test_score_needs_only_its_own_rows(secured, start):
    topic = secured.kafka.filled(MESSAGES)
    start({"kafka.bootstrap_servers": secured.at["PLAINTEXT"], "kafka.topic": topic})
    for created in secured.kafka.admin.create_acls(documented_acls(topic, "`score`")).values():
        created.result()
    words = "--input-topic", topic, "--output-topic", f"out-{topic}"
    scorer = start(settings_for(secured, topic), *words, verb="score")
    scorer.until_metric("score_records_total", len(MESSAGES)).stop()


def test_the_password_comes_from_a_file_or_the_environment(secured, cli, tmp_path, monkeypatch):
    settings = settings_for(secured, allowed_topic(secured), sasl_plain_password=None)
    (file := tmp_path / "password").write_text(f"{PASSWORD}\n")
    assert (
        "learned"
        in cli("check", settings | {"kafka.client.sasl_plain_password_file": str(file)}).out
    )
    monkeypatch.setenv("STREAM_LOGIT_KAFKA__CLIENT__SASL_PLAIN_PASSWORD", PASSWORD)
    assert "learned" in cli("check", settings).out


@pytest.mark.parametrize(
    ("way", "said"),
    [
        ({"sasl_plain_password": "hunter3"}, "refused the login"),
        ({"sasl_plain_password": "hunter3", "mechanism": "SCRAM-SHA-512"}, "refused the login"),
        ({"listener": "TLS", "ssl_cafile": None}, "ssl_cafile"),
        ({"listener": "MUTUAL", "ssl_certfile": None}, "ssl_certfile"),
    ],
    ids=str,
)
def test_a_failed_login_names_its_cause(secured, start, way, said):
    daemon = start(settings_for(secured, "any", **way))
    assert daemon.exit_code() == 1 and said in daemon.log and "hunter" not in daemon.log


@pytest.mark.long
def test_a_revocation_list_stops_only_a_revoked_broker(secured, start, tmp_path):
    crl = tmp_path / "crl.pem"
    other = secured.authority.issue_cert("other")
    crl.write_bytes(certificates.revocation_list(secured.authority, other))
    settings = settings_for(secured, allowed_topic(secured), "TLS", ssl_crlfile=str(crl))
    start(settings).until_metric("checkpointed_records", 300).stop()
    crl.write_bytes(certificates.revocation_list(secured.authority, secured.broker))
    daemon = start(settings)
    assert daemon.exit_code() == 1 and "certificate revoked" in daemon.log


@pytest.mark.long
@pytest.mark.parametrize("form", ["Java inline", "librdkafka inline", "folder", "JKS", "PKCS12"])
def test_mutual_tls_from_each_form_of_properties(secured, start, tmp_path, form):
    issued = secured.authority.issue_cert("app")
    authority = secured.authority.cert_pem.bytes()
    chain = issued.cert_chain_pems[0].bytes()
    if form == "Java inline":
        lines = [
            "ssl.truststore.type=PEM",
            f"ssl.truststore.certificates={certificates.inline(authority)}",
            "ssl.keystore.type=PEM",
            f"ssl.keystore.certificate.chain={certificates.inline(chain)}",
            f"ssl.keystore.key={certificates.inline(certificates.encrypted_key(issued))}",
            f"ssl.key.password={certificates.KEY_PASSWORD}",
        ]
    elif form == "librdkafka inline":
        pems = {"ca": authority, "certificate": chain, "key": issued.private_key_pem.bytes()}
        lines = [f"ssl.{name}.pem=" + certificates.inline(pem, "\\n") for name, pem in pems.items()]
    elif form == "folder":
        folder = certificates.hashed_folder(secured.authority, tmp_path / "authorities")
        lines = [f"ssl.ca.location={folder}", f"ssl.certificate.location={secured.client}"]
    else:
        lines = certificates.java_stores(secured.authority, issued, tmp_path, form)
    lines += [f"bootstrap.servers={secured.at['MUTUAL']}", "security.protocol=SSL"]
    file = tmp_path / "client.properties"
    file.write_text("\n".join(lines))
    daemon = start({"kafka.properties_file": str(file), "kafka.topic": allowed_topic(secured)})
    daemon.until_metric("checkpointed_records", 300).stop()
    assert not re.search("hunter|BEGIN|not applied", daemon.log)


@pytest.mark.parametrize("kind", ["TOPIC", "GROUP", "TRANSACTIONAL_ID"])
def test_a_missing_acl_is_named(secured, start, kind):
    topic = allowed_topic(secured, lambda acl: acl.restype.name == kind)
    daemon = start(settings_for(secured, topic))
    assert daemon.exit_code() == 1 and "denied access" in daemon.log


def test_where_it_may_not_create_its_topics_it_says_which_to_create(secured, start):
    topic = allowed_topic(secured, lambda acl: acl.operation.name == "CREATE")
    daemon = start(settings_for(secured, topic))
    assert daemon.exit_code() == 1
    wanted = re.findall(
        r"--create --topic (\S+) --partitions 1 --config cleanup.policy=(\w+)", daemon.log
    )
    assert len(wanted) == 3
    for name, policy in wanted:
        secured.kafka.create(name, cleanup_policy=policy)
    start(settings_for(secured, topic)).until_metric("checkpointed_records", 300)
    wait_for(lambda: secured.kafka.models(topic))


def test_where_it_may_not_create_the_history_it_runs_without_until_there_is_one(
    secured, start, cli
):
    topic = allowed_topic(secured, lambda acl: acl.operation.name == "CREATE")
    for suffix, policy in (("state", "compact"), ("weights", "compact"), ("rejected", "delete")):
        secured.kafka.create(f"{topic}.{suffix}", cleanup_policy=policy)
    daemon = start(settings := settings_for(secured, topic))
    daemon.until_metric("checkpointed_records", 300).until_state("learning")
    assert (
        daemon.log.count("without a history") == daemon.metric("warnings", kind="no_history") == 1
    )
    assert f"--topic {topic}.history --partitions 2" in cli("pin", settings, expect=1).err
    secured.kafka.create(f"{topic}.history", 2, cleanup_policy="compact")
    assert "Pinned version" in cli("pin", settings).out
    assert daemon.metric("warnings", kind="no_history") == 0


@pytest.mark.long
def test_the_small_scorers_follower_needs_only_to_read_its_topic(secured):
    topic = secured.kafka.create(cleanup_policy="compact")
    producer = secured.kafka.producer()
    headers = {"version": "1", "parts": "1"}
    producer.produce(topic, b'{"format": 1, "intercept": 2}', b"0", headers=headers)
    producer.flush()
    login = {
        "security.protocol": "SASL_SSL",
        "ssl.ca.location": secured.trusted,
        "sasl.mechanism": "PLAIN",
        "sasl.username": "app",
        "sasl.password": PASSWORD,
    }

    def first_model(client):
        address = secured.at["LOGIN"]
        with stream_logit_scorer.ModelFollower(topic, address, client=client) as follower:
            return follower.wait()

    with pytest.raises(stream_logit_scorer.StreamLogitError, match="Check the sasl properties"):
        first_model(login | {"sasl.password": "wrong"})
    with pytest.raises(stream_logit_scorer.StreamLogitError, match="Grant this user Read"):
        first_model(login)
    resource = (admin.ResourceType.TOPIC, topic, admin.ResourcePatternType.LITERAL)
    grant = ("User:app", "*", admin.AclOperation.READ, admin.AclPermissionType.ALLOW)
    for granted in secured.kafka.admin.create_acls([admin.AclBinding(*resource, *grant)]).values():
        granted.result()
    wait_for(
        lambda: secured.kafka.admin.describe_acls(
            admin.AclBindingFilter(*resource, *grant)
        ).result()
    )
    assert first_model(login).intercept == 2
