import asyncio
import threading
from types import SimpleNamespace

from streams.kafka.backlog import Backlog, Chunk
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
    backlog = Backlog(batch_bytes=100, full_bytes=150)
    backlog.add("p", records(*[(b"k", 10)] * 3))
    assert backlog.is_full
    [first] = backlog.waiting.take(backlog.batch_bytes)
    assert ([each.offset for each in first.records], backlog.is_full) == ([0, 1], False)
    assert len(backlog.outstanding) == 2
    backlog.release(first)
    assert [chunk.records[0].offset for chunk in backlog.outstanding] == [2]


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
