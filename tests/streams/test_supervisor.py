"""`worker --processes`, `--cpus` and Redis over a Unix socket."""

import os
import signal
import sys

import psutil
import pytest

import scorers
from load_tests import corpus
from load_tests.drills.rig import Rig
from streams.errors import SettingsError
from streams.settings import Settings
from streams.worker.supervisor import _shares

CPUS = sorted(os.sched_getaffinity(0))[:2] if hasattr(os, "sched_getaffinity") else []
pytestmark = pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs on Linux")


def two_workers(rig, **settings):
    parent = rig.worker(processes=2, **settings)
    parent.wait_until(lambda: parent.log.read_text().count("INFO ready") == 2)
    family = psutil.Process(parent.process.pid).children()
    return parent, [each for each in family if "spawn_main" in " ".join(each.cmdline())]


def test_two_pinned_processes_share_the_work_and_drain(stack):
    with Rig(stack.services, full=False) as rig:
        cpus, socket = ",".join(map(str, CPUS)), stack.services.redis_socket
        parent, workers = two_workers(rig, cpus=cpus, redis=socket)
        assert sorted(each.cpu_affinity() for each in workers) == [[cpu] for cpu in CPUS]
        [group] = rig.client.admin.describe_consumer_groups([rig.topic]).values()
        assert len(group.result().members) == 2
        rig.send(5000)
        assert rig.finish(parent).passed


PRETENDS_A_GPU = """
from scorers.runtime import gpu
from scorers.runtime.session import Session
from streams.cli import main

gpu.has_gpu_build = lambda: True
gpu.open_gpu = lambda bundle, device: print("opened", flush=True) or Session(bundle, "cpu", device)
main()
"""


def test_two_processes_score_through_their_parents_one_session(stack):
    reviews, command = corpus.reviews(None, 200), [sys.executable, "-c", PRETENDS_A_GPU, "worker"]
    parent = stack.start_worker(command, processes=2, kinds="reviews", device="cuda")
    parent.wait_until(lambda: parent.log.read_text().count("INFO ready") == 2)
    found = {each["id"]: each["spoiler"] for each in stack.deliver("reviews", reviews)}
    expected = scorers.load("reviews", device="cpu").score(reviews)
    assert found == pytest.approx({each["id"]: each["spoiler"] for each in expected}, abs=0.001)
    assert [parent.log.read_text().count(line) for line in ("opened", "on cuda")] == [1, 2]


@pytest.mark.parametrize("victim", ["parent", "worker"])
def test_when_one_dies_all_end(stack, victim, assert_all_end):
    with Rig(stack.services, full=False) as rig:
        parent, workers = two_workers(rig)
        (parent.process if victim == "parent" else workers[0]).send_signal(signal.SIGKILL)
        assert parent.process.wait(60) != 0
        assert_all_end(workers)


def test_ports_and_wrong_cpus():
    shares = _shares(Settings.read(processes=2, http_port=7000))
    assert [each.http_port for each in shares] == [7000, 7001]
    with pytest.raises(SettingsError, match="choose from"):
        _shares(Settings.read(processes=2, cpus="9998-9999"))
    with pytest.raises(SettingsError, match="need 2 or more cpus"):
        _shares(Settings.read(processes=2, cpus=str(CPUS[0])))
