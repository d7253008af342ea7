"""FastStream, with a batch subscriber and `publish_batch`, acknowledging after the handler."""

import uvloop
from faststream import AckPolicy, FastStream
from faststream.kafka import KafkaBroker, KafkaPublishMessage

from load_tests.peers import work
from load_tests.peers.work import settings

score = work.prepare()
ROWS_PER_SEND = 1000 if work.KIND == "posts" else 16
broker = KafkaBroker(settings.kafka, max_batch_size=1_000_000, logger=None)


async def raw(message: object) -> list[bytes]:
    return message.body


@broker.subscriber(
    work.INPUT,
    group_id=settings.group,
    batch=True,
    max_records=work.BATCH,
    # It returns as soon as it has a record, and sleeps this long again if it has none.
    batch_timeout_ms=1000 if work.HASTY else 100,
    ack_policy=AckPolicy.ACK,
    decoder=raw,
)
async def on_batch(values) -> None:
    messages = [KafkaPublishMessage(value, key=key) for key, value in score(values)]
    for first in range(0, len(messages), ROWS_PER_SEND):
        await broker.publish_batch(*messages[first : first + ROWS_PER_SEND], topic=work.OUTPUT)


if __name__ == "__main__":
    uvloop.run(FastStream(broker, logger=None, after_startup=[work.announce]).run())
