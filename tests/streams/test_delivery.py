"""At least once: a quick version of each drill."""

from contextlib import ExitStack

import pytest

from load_tests import corpus
from load_tests.drills.faults import BROKERS, CASES, DRILLS, PARTITIONS, sigkill_on_first_record
from load_tests.drills.rig import Rig
from streams.local.services import local_services


@pytest.mark.parametrize("case", CASES)
def test_drill(stack, case):
    name, kind = CASES[case]
    with ExitStack() as cleanup:
        services = stack.services
        if name in BROKERS:
            services = cleanup.enter_context(local_services([], nodes=BROKERS[name]))
        audit = DRILLS[name](
            cleanup.enter_context(Rig(services, False, kind, PARTITIONS.get(name, 4)))
        )
    assert audit.passed, audit
    assert audit.events > 0


def test_the_audit_fails_when_the_worker_acknowledges_too_early(stack):
    with Rig(stack.services, full=False) as rig:
        audit = sigkill_on_first_record(rig, "acknowledges_early")
    assert audit.lost > 0
    assert audit.stale_in_redis > 0
    assert not audit.passed


def test_the_audit_fails_when_the_worker_rejects_everything(stack):
    with Rig(stack.services, full=False) as rig:
        rig.send(20)
        audit = rig.finish(rig.worker("raises_on_all"))
    assert (audit.wrong, audit.passed) == (18, False)


def test_posts_pass_a_backlog_of_reviews(stack):
    stack.client.send("reviews", corpus.reviews(None, 20_000))
    worker = stack.start_worker()
    stack.wait_for(1)
    stack.client.send("posts", corpus.posts(None, 10))
    worker.wait_until(lambda: stack.lag("posts") == 0)
    assert stack.lag("reviews") > 10_000
