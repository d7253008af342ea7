"""At least once: a quick version of each drill."""

from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from load_tests.drills.faults import (
    CASES,
    DRILLS,
    OWN_SERVICES,
    PARTITIONS,
    sigkill_on_first_record,
)
from load_tests.drills.rig import Rig
from streams.local.redis_servers import local_redis
from streams.local.services import local_services


@contextmanager
def _services(shared, nodes=None, redis_mode=None):
    """Only what the drill harms is started anew."""
    if nodes:
        with local_services([], nodes=nodes) as own:
            yield own
    else:
        with TemporaryDirectory() as folder, local_redis(redis_mode, 0, Path(folder), False) as own:
            yield replace(shared, redis=own.url, redis_servers=own)


@pytest.mark.parametrize("case", CASES)
def test_drill(stack, case):
    name, kind = CASES[case]
    with ExitStack() as cleanup:
        services = stack.services
        if own := OWN_SERVICES.get(name):
            services = cleanup.enter_context(_services(services, **own))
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
