"""The floor for transport: consume, parse, serialise, produce and commit, and nothing else."""

import gc

import orjson
import uvloop
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

from streams.process import prepare_process
from streams.settings import Settings


async def main(settings: Settings) -> None:
    consumer = AIOKafkaConsumer(
        settings.topic("posts"),
        bootstrap_servers=settings.kafka,
        group_id=settings.group,
        enable_auto_commit=False,
    )
    producer = AIOKafkaProducer(
        bootstrap_servers=settings.kafka, enable_idempotence=True, max_batch_size=1_000_000
    )
    async with consumer, producer:
        print("INFO ready", flush=True)
        while True:
            fetched = await consumer.getmany(timeout_ms=1000, max_records=4096)
            deliveries = []
            for source, records in fetched.items():
                batches = [producer.create_batch()]
                for record in records:
                    value = orjson.dumps(orjson.loads(record.value))
                    while not batches[-1].append(key=record.key, value=value, timestamp=None):
                        batches.append(producer.create_batch())
                deliveries += [
                    await producer.send_batch(
                        batch, f"{source.topic}.scored", partition=source.partition
                    )
                    for batch in batches
                ]
            for delivery in deliveries:
                await delivery
            if fetched:
                await consumer.commit()


if __name__ == "__main__":
    prepare_process()
    gc.freeze()
    uvloop.run(main(Settings()))
