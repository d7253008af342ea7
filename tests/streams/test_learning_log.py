import asyncio
import random

import numpy as np

from scorers.posts import learning
from streams.kafka import learning_log
from streams.kafka.learning_log import LearningLog
from streams.kafka.records import LocalRecord
from streams.settings import Settings


def label(number, chance, community="a", informative=True):
    word = chance.randrange(2)
    score = 100 * word if informative else chance.randrange(100)
    return {
        "number": number,
        "due": number,
        "community": community,
        "index": [word],
        "value": [1.0],
        "bundled": chance.random(),
        "score": score,
    }


def written(labels):
    """Return the log that has learnt them, and the records that it published."""
    log, topic = LearningLog(Settings.read()), []

    async def publish(_, messages):
        new = [
            LocalRecord(0, v, k, 0, h)
            for k, v, h in zip(messages.keys, messages.values, messages.headers, strict=True)
        ]
        topic.extend(new)
        log.apply(new)

    log.publish = publish
    for first in range(0, len(labels), 50):
        asyncio.run(
            log.append(type("Producer", (), {"max_bytes": 8000}), labels[first : first + 50])
        )
    return log, topic


def test_a_worker_that_starts_after_compaction_converges(monkeypatch):
    monkeypatch.setattr(learning_log, "SNAPSHOT_EVERY", 100)
    monkeypatch.setattr(learning_log, "LABEL_KEYS", 400)
    chance = random.Random(0)
    first, topic = written([label(number, chance) for number in range(1, 951)])
    last_of_key = {record.key: record for record in topic}
    compacted = [record for record in topic if last_of_key[record.key] is record]
    assert len(compacted) < len(topic) / 2
    for records in compacted, topic + topic[-60:]:
        (later := LearningLog(Settings.read())).apply(records)
        assert (later.learnt.labels, [*later.learnt.communities]) == (950, ["a"])
        np.testing.assert_array_equal(later.learnt.weights, first.learnt.weights)


def test_noise_is_never_used_and_communities_are_bounded(monkeypatch):
    chance = random.Random(0)
    log, _ = written([label(number, chance, informative=False) for number in range(1, 601)])
    assert (log.learnt.labels, log.learnt.communities) == (600, {})
    monkeypatch.setattr(learning, "MAX_COMMUNITIES", 3)
    log, _ = written([label(number, chance, str(number)) for number in range(1, 11)])
    assert list(log.learner.communities) == ["8", "9", "10"]
