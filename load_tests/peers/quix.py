"""Quix Streams. It batches in a sink, which it flushes before each commit."""

from quixstreams import Application
from quixstreams.sinks import BaseSink

from load_tests.peers import work
from load_tests.peers.work import settings

app = Application(
    settings.kafka,
    consumer_group=settings.group,
    commit_every=work.BATCH,
    commit_interval=work.WAIT_SECONDS,
    consumer_poll_timeout=work.WAIT_SECONDS,
    consumer_extra_config=work.LIBRDKAFKA,
    loglevel="WARNING",
)


class Scoring(BaseSink):
    def __init__(self) -> None:
        super().__init__()
        self.work, self.producer, self.values = work.prepare(), app.get_producer(), []

    def add(self, value: bytes, *_: object, **__: object) -> None:
        self.values.append(value)

    def flush(self) -> None:
        values, self.values = self.values, []
        for key, value in self.work(values) if values else ():
            self.producer.produce(work.OUTPUT, value, key)
        self.producer.flush()

    def setup(self) -> None:
        work.announce()


if __name__ == "__main__":
    app.dataframe(app.topic(work.INPUT, value_deserializer="bytes")).sink(Scoring())
    app.run()
