import asyncio
import threading
from types import SimpleNamespace

import pytest

from streams.kafka.backlog import BATCH_SECONDS, Backlog, Chunk
from streams.kafka.records import LocalRecord
from streams.worker.batcher import Batcher
from streams.worker.large_records import LargeRecords


def run_jobs(work):
    """The scorer notes each batch, and holds the event "slow" until it is released."""
    batches, release = [], threading.Event()

    def score_events(events):
        batches.append(events)
        assert "slow" not in events or release.wait(10)
        return [event.upper() for event in events]

    async def main():
        batcher = Batcher("posts", SimpleNamespace(batch_bytes=10, score_events=score_events))
        running = asyncio.create_task(batcher.run())

        def submit(event, large=False):
            return asyncio.create_task(batcher.score(lambda: [event], len(event), list, large))

        await work(submit, release)
        running.cancel()

    asyncio.run(main())
    return batches


def test_waiting_jobs_share_a_batch_up_to_its_size_and_get_their_own_results():
    async def work(submit, _):
        results = await asyncio.gather(*map(submit, ["aaaa", "bbbb", "cccc"]))
        assert results == [["AAAA"], ["BBBB"], ["CCCC"]]

    assert run_jobs(work) == [["aaaa", "bbbb"], ["cccc"]]


def test_a_large_job_holds_up_no_other_and_a_cancelled_one_never_runs():
    async def work(submit, release):
        slow = submit("slow", large=True)
        assert await submit("a") == ["A"]
        dropped, last = submit("dropped", large=True), submit("z", large=True)
        await asyncio.sleep(0)
        dropped.cancel()
        release.set()
        assert (await slow, await last) == (["SLOW"], ["Z"])

    assert sorted(run_jobs(work)) == [["a"], ["slow"], ["z"]]


def records(*pairs):
    return [LocalRecord(n, bytes(size), key) for n, (key, size) in enumerate(pairs)]


def test_a_backlog_cuts_records_into_batches_and_counts_them_until_released():
    backlog = Backlog(max_batch_bytes=100, full_bytes=150)
    backlog.add("p", records(*[(b"k", 10)] * 3))
    assert backlog.is_full
    taken = backlog.waiting.take(backlog.batch_bytes)
    assert [each.offset for chunk in taken for each in chunk.records] == [0, 1]
    assert (len(backlog.outstanding), backlog.is_full) == (3, False)
    for chunk in taken:
        backlog.release(chunk)
    assert [chunk.records[0].offset for chunk in backlog.outstanding] == [2]


@pytest.mark.parametrize(
    ("bytes_in_the_time", "settles_at"), [(4000, 4000), (10, 1000), (1e9, 16_000)]
)
def test_batches_settle_at_the_size_that_takes_their_time(bytes_in_the_time, settles_at):
    backlog = Backlog(max_batch_bytes=16_000, full_bytes=32_000)
    backlog.pace(16_000, 60)
    assert backlog.batch_bytes < 8100
    for _ in range(20):
        backlog.pace(backlog.batch_bytes, BATCH_SECONDS * backlog.batch_bytes / bytes_in_the_time)
        # A lone event's fixed cost must not shrink them.
        backlog.pace(10, BATCH_SECONDS / 10)
    assert backlog.batch_bytes == pytest.approx(settles_at, rel=0.01)


def test_a_key_follows_its_large_record_aside_until_that_is_delivered():
    def split(*pairs):
        found = large.split([Chunk("p", records(*pairs))])
        return [[each.key for chunk in chunks for each in chunk.records] for chunks in found]

    large = LargeRecords(50, 100, lambda record: record.key)
    assert split((b"a", 1), (b"a", 99), (b"b", 1), (b"a", 1)) == [[b"a", b"b"], [b"a", b"a"]]
    waiting = large.backlog.add("p", records((b"a", 99)))
    assert split((b"a", 1), (b"b", 1)) == [[b"b"], [b"a"]]
    large.backlog.release(waiting)
    assert split((b"a", 1)) == [[b"a"], []]
