import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psutil
import pytest
import redis
from playwright.sync_api import expect

from load_tests.client import Client
from load_tests.launch import FEEDSCORE
from streams.local.processes import Child, claim_port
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


@pytest.mark.usefixtures("encoder")
def test_the_demo_moves_and_takes_the_commands_that_it_prints(tmp_path, page):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    with Child("demo", [*FEEDSCORE, "demo"], tmp_path, {"COLUMNS": "300"}) as demo:
        demo.wait_for_log("/v1/feed")
        said = demo.log.read_text()
        assert "simulated" in said
        commands = said.partition("another terminal:")[2].partition("/v1/feed")
        script = ["bash", "-ec", "".join(commands[:2])]
        done = subprocess.run(script, env=os.environ | {"PATH": path}, capture_output=True)
        assert (done.returncode, done.stdout[:9]) == (0, b'{"posts":'), done.stderr
        demo.wait_for_log(" review, spoiler")
        page.goto(re.search(r"is at (\S+)\. ", said)[1])
        expect(page.locator("#feed li")).to_have_count(12)
        expect(page.locator("#feed .note").first).to_contain_text("of its rank from votes")
        expect(page.locator("#books .text")).to_have_text("The Ferry")
        shown = demo.log.read_text()
    assert "[spoiler hidden]" in shown
    assert "benefactor" not in shown
