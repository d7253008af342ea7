import os
import re
import signal
import subprocess
import sys
from functools import partial

import orjson
import pytest
import typer

from load_tests.launch import FEEDSCORE
from streams import cli
from streams.local.processes import claim_port

POST = b'{"id": 1, "community": "a", "title": "Hello there"}\n'


def test_score_gives_a_line_for_each_record_and_fails_if_one_is_bad(feedscore):
    done = feedscore("score", "posts", stdin=POST + b"oops\n" + POST)
    first, bad, last = map(orjson.loads, done.stdout.splitlines())
    assert first["popularity"] == last["popularity"]
    assert "Invalid JSON" in bad["error"]
    assert done.returncode == 1
    assert feedscore("score", "posts", stdin=POST).returncode == 0


def test_score_answers_a_slow_pipe_and_ends_quietly_when_its_reader_leaves():
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([*FEEDSCORE, "score", "posts"], bufsize=0, **pipes) as process:
        process.stdin.write(POST)
        assert b"popularity" in process.stdout.readline()
        process.stdout.close()
        process.stdin.write(POST)
        assert process.stderr.read() == b""


@pytest.mark.parametrize(
    ("arguments", "settings", "advice"),
    [
        (["score", "posts", "absent.jsonl"], {}, "cannot read absent.jsonl"),
        (["score", "posts", "--model", "absent"], {}, "choose from ['default']"),
        (["score", "posts"], {"FEEDSCORE_DEVICE": "cuda"}, "cannot use cuda"),
        (["score", "posts"], {"FEEDSCORE_DEVICE": "tpu"}, "'cuda' or 'tensorrt'"),
        (["worker", "--device", "cuda"], {}, "cannot use cuda"),
        (["worker", "--kafka", "127.0.0.1:{closed}"], {}, "cannot reach Kafka"),
        (["send", "posts", "--kafka", "127.0.0.1:{closed}"], {}, "cannot reach Kafka"),
        (["worker", "--redis", "redis://:hunter2@127.0.0.1:{closed}"], {}, "cannot use Redis"),
    ],
)
def test_a_mistake_gets_one_line_of_advice(feedscore, services, arguments, settings, advice):
    arguments = [argument.format(closed=claim_port()) for argument in arguments]
    hidden_gpu = {"CUDA_VISIBLE_DEVICES": ""}
    done = feedscore(*arguments, **services.environment | settings | hidden_gpu)
    said = done.stderr.decode()
    assert done.returncode == 1
    assert advice in said.splitlines()[-1]
    assert "Traceback" not in said
    assert "hunter2" not in said


def test_every_command_has_help_with_an_example():
    def leaves(command):
        inside = getattr(command, "commands", {}).values()
        return [leaf for each in inside for leaf in leaves(each)] or [command]

    commands = leaves(typer.main.get_command(cli.app))
    assert len(commands) > 15
    for command in commands:
        assert command.help
        assert re.match(rf"Example: feedscore (\w+ )?{command.name}\b", command.epilog)


def test_ctrl_c_ends_a_command_quietly():
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    # A shell that runs the tests in the background has them ignore Ctrl-C.
    heeding = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    command = [*FEEDSCORE, "score", "posts"]
    with subprocess.Popen(command, bufsize=0, preexec_fn=heeding, **pipes) as process:
        process.stdin.write(POST)
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert (process.stderr.read().strip(), process.wait()) == (b"", 130)


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "streams.cli", "--help"]
    imported = subprocess.run(command, capture_output=True, text=True, env=os.environ).stderr
    assert "typer" in imported
    assert not any(name in imported for name in ("onnxruntime", "faust", "torch", "numpy"))
