import base64
import sys
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import openapi_spec_validator
import orjson
import pytest
from prometheus_client.parser import text_string_to_metric_families

from load_tests import corpus
from load_tests.parity import comparable
from streams.local.processes import Child

POST = {"id": 1, "community": "hackernews", "title": "Hello there"}
REVIEW = {"id": "r", "item_id": 3, "text": "Fine. >!He dies.!< Он умер."}


def metric(stack, name, /, **labels):
    families = text_string_to_metric_families(stack.call("/metrics")[1])
    samples = [sample for family in families for sample in family.samples]
    return sum(s.value for s in samples if s.name == name and s.labels.items() >= labels.items())


def test_a_lookup_keeps_its_order_and_a_miss_is_null(live):
    [event] = live.deliver("posts", [POST])
    assert live.call("/v1/posts/lookup", {"ids": ["1", 2, 1]}) == (200, [event, None, event])
    assert live.call("/v1/reviews/lookup", {"ids": [1]}) == (200, [None])
    assert live.call("/v1/posts/lookup", {"ids": []}) == (200, [])


def test_scoring_gives_what_the_topic_gives_and_stores_nothing(live):
    status, direct = live.call("/v1/reviews/score", REVIEW)
    assert (status, live.entry("review:r")) == (200, None)
    assert comparable(direct) == comparable(live.deliver("reviews", [REVIEW])[0])
    _, (good, bad) = live.call("/v1/posts/score", [POST, {"id": 2}])
    assert (good["title"], bad["id"], "title" in bad["error"]) == (POST["title"], 2, True)


def test_concurrent_requests_share_batches_and_get_their_own_answers(live):
    reviews = corpus.reviews(None, 200)
    before = metric(live, "feedscore_batch_size_count", kind="reviews")
    with ThreadPoolExecutor(32) as pool:
        answers = list(pool.map(lambda review: live.call("/v1/reviews/score", review)[1], reviews))
    assert [answer["id"] for answer in answers] == [review["id"] for review in reviews]
    assert metric(live, "feedscore_batch_size_count", kind="reviews") - before < len(reviews)


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/v1/feed?limit=0", None, 400, "limit"),
        ("/v1/feed?cursor=%C3%A9", None, 400, "cursor"),
        ("/v1/feed?comunity=a", None, 400, "comunity"),
        ("/v1/posts/lookup", {"ids": [1] * 1001}, 400, "at most 1000"),
        ("/v1/posts/lookup", {"ids": [None]}, 400, "ids: 0"),
        ("/v1/posts/score", b"", 400, "Invalid JSON"),
        ("/v1/posts/score", b"[" * 900 + b"]" * 900, 400, "Invalid JSON"),
        ("/v1/posts/score", POST | {"title": ""}, 400, "title: is blank"),
        ("/v1/posts/score", [POST] * 1001, 413, "the limit is 1000"),
        ("/v1/posts/score", b" " * 8_000_001, 413, "8000000"),
        ("/v1/poems/score", POST, 404, "Not Found"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_bad_request_is_told_why(live, path, body, status, cause):
    given, content = live.call(path, body)
    assert given == status
    assert cause in content["error"]


def test_other_sites_cannot_use_a_browser_to_get_in(live):
    assert live.call("/v1/feed", Host="example.org")[0] == 403
    assert live.call("/v1/posts/score", POST, Origin="http://example.org")[0] == 403
    assert live.call("/v1/feed", Host="localhost:80", Origin="http://localhost:80")[0] == 200


def test_metrics(live):
    wanted = {
        ("feedscore_events_total", "outcome", "scored"): 2,
        ("feedscore_events_total", "outcome", "deleted"): 1,
        ("feedscore_rejections_total", "cause", "invalid"): 1,
        ("feedscore_cache_lookups_total", "result", "hit"): 1,
        ("feedscore_score_count", "kind", "reviews"): 2,
        ("feedscore_event_age_seconds_bucket", "le", "60.0"): 4,
        ("feedscore_stage_seconds_count", "stage", "publish"): 4,
    }

    def now():
        return [metric(live, name, **{label: value}) for name, label, value in wanted]

    before = now()
    for event in [{"id": 1, "text": "Fine."}] * 2 + [{"id": 1}, {"id": 1, "deleted": True}]:
        live.deliver("reviews", [event])
    live.workers[0].wait_until(lambda: metric(live, "feedscore_lag") == 0)
    assert [b - a for a, b in zip(before, now(), strict=True)] == list(wanted.values())
    assert metric(live, "feedscore_model", name="default", kind="posts") == 1


def test_real_answers_and_events_fit_the_published_schemas(live, feedscore):
    documents = orjson.loads(feedscore("schema").stdout)
    _, openapi = live.call("/openapi.json")
    assert openapi == documents["openapi"]
    openapi_spec_validator.validate(openapi)

    asyncapi = documents["asyncapi"]
    payloads = {
        channel["address"]: next(iter(channel["messages"].values()))["payload"]
        for channel in asyncapi["channels"].values()
    }
    for definition in [*asyncapi["components"]["schemas"].values()]:
        if "model" in definition.get("properties", {}):
            definition["additionalProperties"] = False
    for kind, event in ("posts", POST), ("reviews", REVIEW):
        sent = [event | {"revision": 1}, {"id": 8, "deleted": True}]
        live.client.send(kind, [*sent, {"id": 9}])
        for each in sent:
            jsonschema.validate(each, asyncapi | payloads[kind])
    for message in live.messages(6):
        output = orjson.loads(message.value() or "null")
        jsonschema.validate(output, asyncapi | payloads[message.topic()])
    jsonschema.validate(POST, documents["json-schema"] | {"$ref": "#/$defs/Post"})

    for path, body in {
        "/v1/feed": None,
        "/readyz": None,
        "/v1/posts/lookup": {"ids": [1, 2]},
        "/v1/reviews/score": [REVIEW, {}],
    }.items():
        [operation] = openapi["paths"][path].values()
        schema = operation["responses"]["200"]["content"]["application/json"]["schema"]
        jsonschema.validate(live.call(path, body)[1], openapi | schema)


def test_listening_beyond_loopback_needs_a_token(feedscore):
    done = feedscore("worker", "--http-host", "0.0.0.0")
    assert (done.returncode, b"set FEEDSCORE_HTTP_TOKEN" in done.stderr) == (1, True)


def test_a_token_guards_all_but_the_probes(stack):
    stack.start_worker(http_token="sesame")
    basic = base64.b64encode(b"anyone:sesame").decode()
    for path in "/", "/v1/feed", "/metrics", "/dashboard.json", "/openapi.json":
        for wrong in "", "Bearer sesam", "Basic sesame", "sesame", "Bearer é":
            assert stack.call(path, Authorization=wrong)[0] == 401
        for right in "Bearer sesame", f"Basic {basic}":
            assert stack.call(path, Authorization=right)[0] == 200
    assert [stack.call(path)[0] for path in ("/livez", "/readyz")] == [200, 200]


STICKS = """
import pathlib, sys, time
from scorers.runtime.model import Model
from streams import cli
from streams.worker import batcher

go, load = pathlib.Path(sys.argv.pop()), Model.__init__
def wait_then_load(*arguments):
    while not go.exists():
        time.sleep(0.05)
    load(*arguments)
Model.__init__ = wait_then_load
Model.read = lambda *_: time.sleep(600)
batcher.INLINE_BYTES = 0
cli.main()
"""


def test_the_probes_tell_warming_from_idle_from_wedged(stack, tmp_path):
    def probes():
        (live, report), (ready, _) = stack.call("/livez"), stack.call("/readyz")
        return report["states"]["posts"], live, ready

    settings = {"GROUP": stack.group, "HTTP_PORT": "0", "WEDGED_SECONDS": "1"}
    variables = stack.services.environment | {f"FEEDSCORE_{k}": v for k, v in settings.items()}
    command = [sys.executable, "-c", STICKS, "worker", tmp_path / "go"]
    with Child("worker", command, tmp_path, variables) as worker:
        stack.workers.append(worker)
        worker.wait_for_log("dashboard and API at")
        assert probes() == ("warming", 200, 503)
        assert stack.call("/v1/posts/score", POST)[0] == 503
        (tmp_path / "go").touch()
        worker.wait_for_log("INFO ready")
        assert probes() == ("idle", 200, 200)
        stack.client.send("posts", [POST])
        worker.wait_until(lambda: probes() == ("wedged", 503, 503))
        worker.process.kill()


def test_other_peoples_topics_and_fields(stack, feedscore):
    theirs = {
        "posts_topic": "reddit.submissions",
        "posts_fields": "id=name, community=subreddit, created_at=created_utc",
    }
    variables = stack.services.environment | {
        f"FEEDSCORE_{k.upper()}": v for k, v in theirs.items()
    }
    assert b"run `feedscore topics create`" in feedscore("worker", **variables).stderr
    assert feedscore("topics", "create", "--partitions", 2, **variables).returncode == 0
    stack.start_worker(**theirs)
    submission = {"name": "t3_a", "subreddit": "books", "title": "Hi", "created_utc": 1.7e9}
    feedscore("send", "posts", stdin=orjson.dumps(submission), **variables)
    scored = orjson.loads(
        feedscore("tail", "posts", "--from-start", "--count", 1, **variables).stdout
    )
    assert (scored["community"], scored["source"]["topic"]) == ("books", "reddit.submissions")
    assert stack.entry("post:t3_a") == scored
