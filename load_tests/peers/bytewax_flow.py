"""Bytewax, with `flat_map_batch`. It gets no recovery store, which at-least-once would need."""

import bytewax.operators as op
from bytewax.connectors.kafka import KafkaSink, KafkaSinkMessage, KafkaSource
from bytewax.dataflow import Dataflow
from bytewax.run import cli_main
from confluent_kafka import OFFSET_STORED

from load_tests.peers import work
from load_tests.peers.work import settings

score = work.prepare()


def on_batch(messages: list) -> list[KafkaSinkMessage]:
    outputs = score([message.value for message in messages]) if messages else []
    return [KafkaSinkMessage(key, value) for key, value in outputs]


if __name__ == "__main__":
    group = {"group.id": settings.group, "enable.auto.commit": True}
    source = KafkaSource(
        [settings.kafka],
        [work.INPUT],
        starting_offset=OFFSET_STORED,
        add_config=group | work.LIBRDKAFKA,
        batch_size=work.BATCH,
    )
    scored = op.flat_map_batch("score", op.input("in", flow := Dataflow("feed"), source), on_batch)
    op.output("out", scored, KafkaSink([settings.kafka], work.OUTPUT))
    work.announce()
    cli_main(flow)
