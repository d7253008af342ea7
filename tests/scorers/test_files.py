import gzip

import orjson
import pytest

from scorers.files import FileError, open_binary, read_batches

EXPECTED = [{"id": "007", "title": "NA"}, {"id": "2", "title": 'é; "b",\nc'}]
LINES = b"\n".join(map(orjson.dumps, EXPECTED))
CSV = 'id,title\n007,NA\n2,"é; ""b"",\nc"\n'


def read(tmp_path, name, content, batch_bytes=7):
    path = tmp_path / name
    path.write_bytes(content)
    with open_binary(path) as file:
        batches = read_batches(file, path, ["id", "title"], batch_bytes)
        return [orjson.loads(line) for batch in batches for line in batch]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", LINES),
        ("a.jsonl", b"\xef\xbb\xbf" + LINES.replace(b"\n", b"\r\n\r\n") + b"\r\n"),
        ("a.jsonl.gz", gzip.compress(LINES)),
        ("a.csv", CSV.encode()),
        ("a.CSV.gz", gzip.compress(CSV.encode("utf-8-sig"))),
        ("a.csv", 'My posts\n\n ID ;Title\r\n007;NA\r\n;\r\n2;"é; ""b"",\nc";\r\n'.encode()),
    ],
)
@pytest.mark.parametrize("batch_bytes", [1, 7, 1000])
def test_files_as_people_save_them(tmp_path, name, content, batch_bytes):
    assert read(tmp_path, name, content, batch_bytes) == EXPECTED


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", b"id,name\n1,a\n", "no header with the columns id, title"),
        ("a.csv", b"id,title\n1,a\n2,a,b\n", "line 3 has 3 cells"),
        ("a.csv", CSV.encode("cp1252"), "not UTF-8"),
        ("a.jsonl.gz", gzip.compress(LINES)[:-9], "ended before"),
    ],
)
def test_an_unreadable_file_is_named(tmp_path, name, content, cause):
    with pytest.raises(FileError, match=cause):
        read(tmp_path, name, content)
