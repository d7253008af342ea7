import signal
import socket
import subprocess
from contextlib import closing

import psutil
import redis

from load_tests.client import Client
from load_tests.launch import FEEDSCORE
from streams.local.processes import claim_port
from streams.settings import Settings


def test_services_stay_on_loopback_keep_their_data_and_leave_no_process(tmp_path, assert_all_end):
    kafka_port, redis_port = claim_port(), claim_port()
    ports = ["--kafka-port", str(kafka_port), "--redis-port", str(redis_port)]
    command = [*FEEDSCORE, "services", *ports, "--data-dir", tmp_path]
    for start, ending in enumerate([signal.SIGTERM, signal.SIGKILL], 1):
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                assert f"127.0.0.1:{kafka_port}" in process.stdout.readline()
                children = psutil.Process(process.pid).children(recursive=True)
                addresses = {c.laddr.ip for child in children for c in child.net_connections()}
                assert addresses == {"127.0.0.1"}
                with closing(Client(f"127.0.0.1:{kafka_port}")) as client:
                    client.send("posts", [{"id": 1}])
                    assert client.count(*Settings().topics) == start
                assert redis.Redis(port=redis_port).incr("starts") == start
            finally:
                process.send_signal(ending)
        assert_all_end(children)


def test_a_port_in_use_is_named(feedscore):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = feedscore("services", "--kafka-port", port, "--redis-port", 0)
    assert f"cannot listen on port {port}" in done.stderr.decode()


def test_the_demo_ranks_posts_and_masks_reviews(feedscore):
    done = feedscore("demo", "--seconds", 3, COLUMNS="300")
    shown = done.stdout.decode()
    assert done.returncode == 0, done.stderr.decode()
    first_round = [line.split() for line in shown.splitlines() if line[:3].strip().isdigit()][:6]
    assert [row[0] for row in first_round] == list("123456")
    assert [row[1] for row in first_round] == sorted((row[1] for row in first_round), reverse=True)
    assert "[spoiler hidden]" in shown
    assert "The dashboard is at http://127.0.0.1:" in shown
    assert "benefactor" not in shown
