"""Files as sites and tools export them, through the commands."""

import sys

import orjson
import pytest

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

POST = b'{"id": 1, "community": "a", "title": "Hello there"}\n'


@pytest.fixture
def score(feedscore, tmp_path):
    def run(name, content, *options, kind="posts"):
        (tmp_path / name).write_bytes(content)
        done = feedscore("score", kind, tmp_path / name, *options)
        return list(map(orjson.loads, done.stdout.splitlines())), done.stderr.decode()

    return run


def test_mapped_names_may_hold_spaces_and_capitals(score):
    export = b"Book Id,Title,My Review\n7,Dune,A fine book.\n"
    mapping = "id=Book Id,text=My Review"
    [review], _ = score("a.csv", export, "--reviews-fields", mapping, kind="reviews")
    assert (review["id"], review["masked_text"]) == ("7", "A fine book.")
    dated = b"id,community,title,createdAt\n1,a,Hello,2020-01-02T03:04:05Z\n"
    [post], _ = score("b.csv", dated, "--posts-fields", "created_at=createdAt")
    assert post["created_at"].startswith("2020-01-02T03:04:05")


def test_a_quote_in_a_tsv_is_text(score):
    titles = ['"Dune" is great', '"Unclosed', "Third", 'A 5" disk']
    rows = "".join(f"{n}\ta\t{title}\n" for n, title in enumerate(titles))
    found, _ = score("a.tsv", f"id\tcommunity\ttitle\n{rows}".encode())
    assert [post["title"] for post in found] == titles


def test_a_reddit_dump_is_read_with_its_long_window_and_its_own_names(score):
    row = b'{"id": "x", "subreddit": "a", "title": "Hello", "created_utc": 1577934245}\n'
    packer = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    [post], _ = score("RS_2020-01.zst", packer.compress(row) + packer.flush())
    assert (post["community"], post["created_at"]) == ("a", 1577934245)


def test_send_refuses_utf_16(stack, feedscore, tmp_path):
    (tmp_path / "a.jsonl").write_text(POST.decode(), "utf-16")
    before = stack.client.count("posts")
    done = feedscore("send", "posts", tmp_path / "a.jsonl", **stack.services.environment)
    assert (done.returncode, stack.client.count("posts")) == (1, before)
    assert b"UTF-8" in done.stderr


def test_an_id_is_the_same_in_every_format(score):
    ids = ["1.0", str(2**63 + 1)]
    objects = [f'{{"id": {id_}, "community": "a", "title": "Hello"}}' for id_ in ids]
    for name, content in {
        "a.json": f"[{','.join(objects)}]",
        "a.jsonl": "\n".join(objects),
        "a.csv": "id,community,title\n" + "".join(f"{id_},a,Hello\n" for id_ in ids),
    }.items():
        found, _ = score(name, content.encode())
        assert [str(post["id"]) for post in found] == ["1", ids[1]], name


def test_a_misspelt_variable_is_named_in_a_json_log(feedscore):
    done = feedscore("score", "posts", stdin=POST, FEEDSCORE_KAFAK="x", FEEDSCORE_LOG_FORMAT="json")
    [line, *_] = map(orjson.loads, done.stderr.splitlines())
    assert line["message"].endswith("did you mean FEEDSCORE_KAFKA?")


def test_a_full_disk_gets_one_line(feedscore, tmp_path):
    (tmp_path / "a.jsonl").write_bytes(POST)
    done = feedscore("replay", "posts", "--file", tmp_path / "a.jsonl", "--report", "/dev/full")
    assert done.returncode == 1
    assert b"No space left" in done.stderr.splitlines()[-1]
    assert b"Traceback" not in done.stderr
