import time
import uuid
from contextlib import closing
from types import SimpleNamespace

import orjson
import pytest
from confluent_kafka import TopicPartition
from playwright.sync_api import expect

from load_tests import corpus
from load_tests.client import Client
from model_store.bundle import Bundle
from model_store.store import BUNDLED, ModelStore
from scorers.evaluation.overlap import fingerprint, training_sample

POSTS = corpus.posts(None, 1500)
HOSTILE = "<img src=x onerror=alert(1)> $a$ \x1b[31m"
HISTORY = [
    {"id": 1, "community": "a", "title": "old"},
    {"id": 1, "community": "a", "title": "new"},
    {"id": 2, "community": "a", "title": "newer", "revision": 2},
    {"id": 2, "community": "a", "title": "late", "revision": 1},
    {"id": 3, "community": "a", "title": "gone"},
    {"id": 3, "deleted": True},
    {"id": 4},
]
COUNTS = {"read": 7, "scored": 2, "rejected": 1, "deleted": 1, "superseded": 3}


def write(path, rows):
    path.write_bytes(b"\n".join(map(orjson.dumps, rows)))
    return path


@pytest.fixture
def topic(services, feedscore):
    name = uuid.uuid4().hex

    def replay(*arguments, status=0):
        variables = services.environment | {"FEEDSCORE_POSTS_TOPIC": name}
        done = feedscore("replay", "posts", *arguments, "--json", **variables)
        assert done.returncode == status, done.stderr.decode()
        return orjson.loads(done.stdout)

    with closing(Client(services.kafka)) as client:
        client.create(name, 3)
        yield SimpleNamespace(name=name, client=client, replay=replay)


def test_counts_reconcile_and_nothing_live_is_touched(topic, stack, tmp_path):
    topic.client.send(topic.name, HISTORY)
    groups = {each.group_id for each in topic.client.admin.list_consumer_groups().result().valid}
    keys, outputs = stack.redis.keys(), stack.client.count("posts.scored", "feedscore.rejected")
    found = topic.replay("--against", "default", "--output", tmp_path / "out")
    assert found["counts"] == COUNTS
    assert found["shift"]["largest_difference"] == 0
    assert found["disagreements"] == []
    assert sum(each["end"] - each["start"] for each in found["range"]) == 7
    assert len((tmp_path / "out").read_bytes().splitlines()) == 7
    assert {g.group_id for g in topic.client.admin.list_consumer_groups().result().valid} <= groups
    assert stack.redis.keys() == keys
    assert stack.client.count("posts.scored", "feedscore.rejected") == outputs


def test_it_ends_on_empty_partitions_and_transaction_markers(topic):
    assert topic.replay()["counts"]["read"] == 0
    producer = topic.client.producer(**{"transactional.id": topic.name})
    producer.init_transactions()
    for end in producer.commit_transaction, producer.abort_transaction:
        producer.begin_transaction()
        producer.produce(topic.name, orjson.dumps(POSTS[0]), partition=0)
        producer.flush()
        end()
    assert topic.replay()["counts"]["read"] == 1


def test_a_range_of_times_or_offsets_and_what_retention_took(topic):
    producer = topic.client.producer()
    for hours, post in zip(range(10, 0, -1), POSTS, strict=False):
        sent = int((time.time() - hours * 3600 + 60) * 1000)
        producer.produce(topic.name, orjson.dumps(post), partition=0, timestamp=sent)
    producer.flush()
    assert topic.replay("--since", "5h", "--until", "2h")["counts"]["read"] == 3
    [deleting] = topic.client.admin.delete_records([TopicPartition(topic.name, 0, 4)]).values()
    deleting.result()
    found = topic.replay("--offsets", "0:2-7")
    assert found["counts"]["read"] == 3
    assert "retention has removed the offsets below 4" in found["notes"][0]["note"]


def test_late_outcomes_in_a_topic_decide_a_gate(topic, posts, candidates):
    topic.client.send(topic.name, POSTS)
    outcomes = [
        {"id": e["id"], "score": round(3 ** (20 * e["popularity"]))} for e in posts.score(POSTS)
    ]
    topic.client.create(f"{topic.name}.votes", 1)
    topic.client.send(f"{topic.name}.votes", outcomes)
    options = ["--against", candidates["posts"], "--labels", f"topic:{topic.name}.votes"]
    found = topic.replay(*options, "--gate", "not-worse")
    assert (found["quality"][0]["measure"], found["gate"]["passed"]) == ("pairwise accuracy", True)
    assert found["quality"][0]["model"]["value"] == 1
    assert found["shift"]["mean_difference"] > 0.1
    assert found["shift"]["rank_correlation"] > 0.999
    assert not topic.replay(*options, "--gate", "better", status=3)["gate"]["passed"]


def test_a_backfill_reaches_redis(stack, feedscore, candidates):
    stack.start_worker()
    started = time.time()
    stack.deliver("posts", HISTORY)
    options = ["--model", candidates["posts"], "--since", started, "--backfill"]
    assert feedscore("replay", "posts", *options, **stack.services.environment).returncode == 0
    stack.wait_for(7 + 6)
    entries = [stack.entry(f"post:{id_}") for id_ in (1, 2, 3)]
    assert [(e["title"], e["model"]["name"]) for e in entries[:2]] == [
        ("new", "candidate"),
        ("newer", "candidate"),
    ]
    assert entries[2] is None


def test_marks_give_the_figures_that_evaluate_gives(feedscore, candidates, tmp_path):
    samples = corpus.reviews(None, 40)
    file = write(
        tmp_path / "r.jsonl", [e | {"text": f"{e['text']}\n>!He dies.!<"} for e in samples]
    )
    options = ["--against", candidates["reviews"], "--labels", "marks", "--json"]
    found = orjson.loads(feedscore("replay", "reviews", "--file", file, *options).stdout)
    evaluated = orjson.loads(feedscore("evaluate", "reviews", file, "--json").stdout)
    assert len(evaluated["figures"]) == 6
    for ours, theirs in zip(found["quality"][:6], evaluated["figures"], strict=True):
        assert ours["model"]["value"] == pytest.approx(theirs["value"], abs=0.001)
    assert found["masks"]["sentences_gained"] > found["masks"]["sentences_lost"]


def test_the_report_stands_alone_and_keeps_text_as_text(feedscore, candidates, tmp_path, page):
    file = write(tmp_path / "p.jsonl", [{"id": 1, "community": HOSTILE, "title": HOSTILE}])
    options = ["--against", candidates["posts"], "--report", tmp_path / "report.html"]
    done = feedscore("replay", "posts", "--file", file, *options)
    assert b"onerror" in done.stdout
    assert b"\x1b" not in done.stdout
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.get_by_text("onerror=alert(1)").first).to_be_visible()
    widths = page.locator("img").evaluate_all("all => all.map(each => each.naturalWidth)")
    assert len(widths) == 3
    assert all(widths)
    expect(page.locator("#verdict")).to_contain_text("of candidate differ from those of default by")
    expect(page.locator("#scores td:first-child")).to_have_text(["default", "candidate"])
    expect(page.locator("#drift p")).to_contain_text("they have no time")


def test_a_failed_gate_is_said_first_and_a_disagreement_shows_its_sentence(
    feedscore, candidates, tmp_path
):
    reviews = [
        {"id": n, "text": f"Lovely prose. He dies on page {n}. ||Really.||"} for n in range(9)
    ]
    file = write(tmp_path / "r.jsonl", reviews)
    options = ["--against", candidates["reviews"], "--labels", "marks", "--gate", "better"]
    models = {"FEEDSCORE_MODELS": str(tmp_path / "models")}
    done = feedscore("replay", "reviews", "--file", file, *options, **models)
    assert done.returncode == 3
    assert done.stdout.startswith(b"The gate FAILED. candidate is not clearly apart from default")
    assert b"He dies on page" in done.stdout
    assert b"-0.000" not in done.stdout
    refused = feedscore("models", "promote", "reviews", candidates["reviews"], **models)
    assert b"failed its last gate; to promote it anyway, add --force" in refused.stderr
    forced = feedscore("models", "promote", "reviews", candidates["reviews"], "--force", **models)
    assert (refused.returncode, forced.returncode) == (1, 0)


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["--output-topic", "posts.scored"], "is a live topic"),
        (["--gate", "better"], "needs --against and --labels"),
        (["--since", "soon"], "is no time"),
        (["--file", "a.jsonl", "--output", "a.jsonl"], "is an input"),
    ],
)
def test_a_harmful_or_wrong_request_is_refused(feedscore, arguments, advice):
    done = feedscore("replay", "posts", *arguments)
    assert (done.returncode, advice in done.stderr.decode()) == (1, True)


def test_a_model_that_saw_the_input_or_forgets_communities_is_called_out(feedscore, tmp_path):
    posts, bundled = corpus.posts(None, 50), ModelStore(BUNDLED).find("posts", "default")
    known = [f"other{n}" for n, _ in enumerate(bundled.manifest.known["community"])]
    seen = training_sample(fingerprint(post["title"]) for post in posts[:25])
    own = {"name": "mine", "trained_on": seen, "known": {"community": known}}
    manifest = type(bundled.manifest)(**bundled.manifest.model_dump() | own)
    files = {name: (bundled.folder / name).read_bytes() for name in manifest.files}
    folder = Bundle.write(tmp_path / "mine", manifest, files).folder
    file = write(tmp_path / "p.jsonl", posts)
    done = feedscore("replay", "posts", "--file", file, "--model", folder)
    assert b"was trained on about 50% of this input" in done.stderr
    done = feedscore("models", "promote", "posts", folder, "--models", tmp_path / "models")
    assert (done.returncode, b"forgets communities" in done.stderr) == (1, True)
