import asyncio
import contextlib

from streams.process import cancel_all


def test_a_task_that_swallows_a_cancellation_still_ends():
    async def stubborn():
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.sleep(60)
        await asyncio.sleep(60)

    async def main():
        task = asyncio.create_task(stubborn())
        await asyncio.sleep(0)
        await asyncio.wait_for(cancel_all([task], 0.01), 5)
        return task.cancelled()

    assert asyncio.run(main())
