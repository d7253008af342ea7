"""TLS, mutual TLS and SASL on a real broker; TLS and a password on a real Redis."""

import asyncio
import base64
import signal
import subprocess
import threading
import time
import uuid
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import orjson
import pytest
import trustme
from confluent_kafka.admin import (
    AclBinding,
    AdminClient,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from load_tests.client import Client
from load_tests.launch import WORKER, launch
from streams.kafka import oauth
from streams.local.processes import Server, claim_port
from streams.local.programs import redis_server
from streams.local.services import local_services
from streams.settings import Settings

PASSWORD = "hunter2"
TLS_GOODBYE_SECONDS = 30
"""What a command would wait, if it waited for the broker to close its side."""
POST = b'{"id": 1, "community": "a", "title": "Hello there"}'
SECURITY = "org.apache.kafka.common.security"
PROPERTIES = """\
listeners=PLAINTEXT://{{host}}:{{port}},CONTROLLER://{{host}}:{{controller_port}},\
TLS://{{host}}:{tls},MUTUAL://{{host}}:{mutual},LOGIN://{{host}}:{login}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,TLS:SSL,MUTUAL:SSL,\
LOGIN:SASL_SSL
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
allow.everyone.if.no.acl.found=true
super.users=User:ANONYMOUS
ssl.keystore.type=PEM
ssl.keystore.location={folder}/server.pem
ssl.truststore.type=PEM
ssl.truststore.location={folder}/ca.pem
listener.name.mutual.ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER
listener.name.login.oauthbearer.sasl.jaas.config={security}.oauthbearer.OAuthBearerLoginModule \
required unsecuredLoginStringClaim_sub="broker";
listener.name.login.oauthbearer.connections.max.reauth.ms=60000
listener.name.login.plain.sasl.jaas.config={security}.plain.PlainLoginModule required \
user_ada="{password}";
listener.name.login.scram-sha-256.sasl.jaas.config={security}.scram.ScramLoginModule required;
listener.name.login.scram-sha-512.sasl.jaas.config={security}.scram.ScramLoginModule required;
"""


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("secured"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    for name, host in ("server", "127.0.0.1"), ("client", "client.test"):
        issued = authority.issue_cert(host)
        # Kafka reads only PKCS #8 keys.
        convert = ["openssl", "pkcs8", "-topk8", "-nocrypt"]
        key = subprocess.check_output(convert, input=issued.private_key_pem.bytes())
        (folder / f"{name}.pem").write_bytes(key + issued.cert_chain_pems[0].bytes())

    ports = {name: claim_port() for name in ("tls", "mutual", "login", "redis")}
    properties = PROPERTIES.format(**ports, folder=folder, security=SECURITY, password=PASSWORD)
    options = f"--bind 127.0.0.1 --port 0 --tls-port {ports['redis']} --requirepass {PASSWORD} "
    options += "--tls-cert-file server.pem --tls-key-file server.pem --tls-auth-clients no"
    redis = Server("redis", [redis_server(), *options.split()], folder, "Ready to accept")
    with redis.child, local_services(Settings().topics, kafka_properties=properties) as services:
        redis.wait()
        admin = AdminClient({"bootstrap.servers": services.kafka})
        for mechanism in ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512:
            info = ScramCredentialInfo(mechanism, 4096)
            user = UserScramCredentialUpsertion("ada", info, PASSWORD.encode())
            admin.alter_user_scram_credentials([user])["ada"].result()
        yield SimpleNamespace(services=services, folder=folder, ports=ports)


def settings(secured, listener, /, **changes):
    folder, ports = secured.folder, secured.ports
    chosen = {
        "kafka": f"127.0.0.1:{ports[listener]}",
        "kafka_security": "",
        "kafka_ca_file": folder / "ca.pem",
        "redis": f"rediss://:{PASSWORD}@127.0.0.1:{ports['redis']}?ssl_ca_certs={folder}/ca.pem",
        "kinds": "posts",
    }
    chosen |= {"kafka_cert_file": folder / "client.pem"} if listener == "mutual" else {}
    chosen |= {"kafka_username": "ada", "kafka_password": PASSWORD} if listener == "login" else {}
    return chosen | changes


def variables(chosen):
    return {f"FEEDSCORE_{name.upper()}": str(value) for name, value in chosen.items()}


@pytest.mark.parametrize(
    ("listener", "mechanism"),
    [
        ("tls", ""),
        ("mutual", ""),
        *(("login", m) for m in ("PLAIN", "scram-sha-256", "scram-sha-512")),
    ],
)
def test_events_flow(secured, feedscore, listener, mechanism):
    name = uuid.uuid4().hex
    chosen = settings(
        secured, listener, kafka_sasl_mechanism=mechanism, posts_topic=name, group=name
    )

    def run(*arguments, stdin=b""):
        started, done = time.monotonic(), feedscore(*arguments, stdin=stdin, **variables(chosen))
        assert done.returncode == 0, done.stderr.decode()
        assert time.monotonic() - started < TLS_GOODBYE_SECONDS
        return done.stdout

    run("topics", "create", "--partitions", 1)
    run("send", "posts", stdin=POST)
    with launch(secured.services, WORKER, name, **chosen) as worker:
        event = orjson.loads(run("tail", "posts", "--from-start", "--count", 1))
        assert worker.stop(signal.SIGTERM) == 0
    assert event["source"]["topic"] == name
    assert "WARNING" not in worker.log.read_text()
    if mechanism == "scram-sha-512":
        assert orjson.loads(run("replay", "posts", "--json"))["counts"]["scored"] == 1
        assert orjson.loads(run("resend", "posts"))["sent"] == 0
        assert b"FAIL" not in run("doctor")


@pytest.mark.parametrize(
    ("listener", "change", "advice"),
    [
        ("tls", {"kafka_ca_file": "", "kafka_security": "ssl"}, "certificate is not trusted"),
        ("tls", {"kafka": "localhost:{tls}"}, "Hostname mismatch"),
        ("tls", {"kafka_ca_file": ""}, "check FEEDSCORE_KAFKA_SECURITY"),
        ("tls", {"kafka_ca_file": "absent.pem"}, "cannot load Kafka's certificates"),
        ("mutual", {"kafka_cert_file": ""}, "FEEDSCORE_KAFKA_CERT_FILE"),
        ("login", {"kafka_password": "hunter22"}, "refused the login"),
        (
            "login",
            {"kafka_password": "hunter22", "kafka_sasl_mechanism": "scram-sha-256"},
            "refused",
        ),
        ("tls", {"redis": "rediss://:hunter2@127.0.0.1:{redis}"}, "ssl_ca_certs=FILE"),
        ("tls", {"redis": "rediss://:hunter22@127.0.0.1:{redis}?ssl_cert_reqs=none"}, "refused"),
        ("tls", {"redis": "redis://:hunter2@127.0.0.1:{redis}"}, "rediss:// for TLS"),
        ("tls", {"redis": "redis://:hunter2#@127.0.0.1:{redis}"}, "%-encoded"),
    ],
)
def test_a_mistake_gets_one_line_and_no_secret(secured, feedscore, listener, change, advice):
    change = {name: value.format(**secured.ports) for name, value in change.items()}
    command = ["worker"] if "redis" in change else ["send", "posts"]
    done = feedscore(*command, **variables(settings(secured, listener, **change)))
    said = done.stderr.decode()
    assert done.returncode == 1
    assert advice in said.splitlines()[-1]
    assert "Traceback" not in said
    assert PASSWORD not in said


def test_the_documented_acls_are_enough_and_a_missing_one_is_named(secured, feedscore):
    admin, name = AdminClient({"bootstrap.servers": secured.services.kafka}), uuid.uuid4().hex
    own = {"posts_topic": name, "rejected_topic": f"{name}.rejected", "group": name}
    chosen = settings(secured, "login", **own)
    feedscore("topics", "create", **variables(chosen))

    def allow(kind, resource, operation, pattern="LITERAL"):
        acl = AclBinding(kind, resource, pattern, "User:ada", "*", operation, "ALLOW")
        admin.create_acls([acl])[acl].result()

    # Once a resource has any ACL, all that is not allowed on it is denied.
    allow("TOPIC", name, "DESCRIBE", "PREFIXED")
    allow("GROUP", name, "DESCRIBE")
    said = feedscore("doctor", **variables(chosen)).stdout.decode()
    for needed in (
        f"Read on the group {name};",
        f"Read on the topic {name};",
        f"Write on the topic {name}.scored",
    ):
        assert needed in said
    allow("TOPIC", name, "READ", "PREFIXED")
    allow("TOPIC", f"{name}.", "WRITE", "PREFIXED")
    done = feedscore("worker", **variables(chosen))
    assert (done.returncode, f"denies Read on the group {name}" in done.stderr.decode()) == (
        1,
        True,
    )

    allow("GROUP", name, "READ")
    assert b"FAIL" not in feedscore("doctor", **variables(chosen)).stdout
    feedscore("send", "posts", "--posts-topic", name, stdin=POST, **secured.services.environment)
    with launch(secured.services, WORKER, name, **chosen):
        done = feedscore("tail", "posts", "--from-start", "--count", 1, **variables(chosen))
    assert b"popularity" in done.stdout


@pytest.fixture
def token_server():
    """It issues unsigned tokens, which the broker accepts and cuts off after four seconds."""
    issued = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            form = self.rfile.read(int(self.headers["Content-Length"]))
            login = base64.b64decode(self.headers["Authorization"].removeprefix("Basic "))
            if (form, login) != (b"grant_type=client_credentials", f"ada:{PASSWORD}".encode()):
                self.send_error(401)
                return
            claims = {"sub": "ada", "iat": (now := time.time()), "exp": now + 4}
            parts = (base64.urlsafe_b64encode(orjson.dumps(p)) for p in ({"alg": "none"}, claims))
            issued.append("".join(f"{part.decode().rstrip('=')}." for part in parts))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(orjson.dumps({"access_token": issued[-1], "expires_in": 4}))

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}", issued
        server.shutdown()


def test_a_worker_outlives_its_oauth_tokens(secured, feedscore, token_server):
    (url, issued), name = token_server, uuid.uuid4().hex
    login = {"kafka_sasl_mechanism": "OAUTHBEARER", "kafka_oauth_url": url}
    chosen = settings(secured, "login", posts_topic=name, group=name, **login)
    assert feedscore("topics", "create", "--partitions", 1, **variables(chosen)).returncode == 0
    with (
        closing(Client(secured.services.kafka)) as client,
        launch(secured.services, WORKER, name, **chosen) as worker,
    ):
        before, sent = len(issued), 0
        while len(issued) < before + 2:
            client.send_raw(name, [("1", POST)])
            client.wait_for(sent := sent + 1, [f"{name}.scored"], worker.check)
            time.sleep(0.3)
        worker.wait_until(lambda: client.lag(name, name) == 0)
        assert worker.stop(signal.SIGTERM) == 0
    done = feedscore("send", "posts", **variables(chosen | {"kafka_password": "wrong"}))
    assert b"gave no token (HTTP Error 401" in done.stderr.splitlines()[-1]


def test_an_msk_token_is_signed_for_the_brokers_region(monkeypatch):
    for name in "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY":
        monkeypatch.setenv(name, "testing")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    broker = "b-1.feed.abc123.c2.kafka.eu-west-1.amazonaws.com:9098"
    tokens = oauth.tokens(Settings(kafka=broker, kafka_sasl_mechanism="aws-msk-iam"))
    signed = base64.urlsafe_b64decode(asyncio.run(tokens.token()) + "==").decode()
    assert "eu-west-1%2Fkafka-cluster" in signed
    assert "X-Amz-Signature=" in signed
