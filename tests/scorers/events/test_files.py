import gzip
import io

import orjson
import pandas as pd
import pytest

from scorers.errors import DataError
from scorers.events.files import read_batches

EXPECTED = [{"id": "007", "title": "NA"}, {"id": "2", "title": 'é; "b",\nc'}]
LINES = b"\n".join(map(orjson.dumps, EXPECTED))
ARRAY = orjson.dumps(EXPECTED, option=orjson.OPT_INDENT_2)
CSV = 'id,title\n007,NA\n2,"é; ""b"",\nc"\n'


def parquet():
    pd.DataFrame(EXPECTED).rename(columns=str.title).to_parquet(file := io.BytesIO())
    return file.getvalue()


def read(tmp_path, name, content, batch_bytes=7):
    (path := tmp_path / name).write_bytes(content)
    batches = read_batches(path, [("id",), ("title",)], batch_bytes)
    return [orjson.loads(line) for batch in batches for line in batch]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", LINES),
        ("a.jsonl", b"\xef\xbb\xbf" + LINES.replace(b"\n", b"\r\n\r\n") + b"\r\n"),
        ("a.jsonl.gz", gzip.compress(LINES)),
        ("a.json", LINES),
        ("a.json", b"\xef\xbb\xbf\n" + ARRAY),
        ("a.json.gz", gzip.compress(ARRAY)),
        ("a.jsonl", ARRAY),
        ("a.parquet", parquet()),
        ("a.csv", 'id, "title"\n007, NA\n2, "é; ""b"",\nc"\n'.encode()),
        ("a.csv", CSV.encode()),
        ("a.tsv", 'id\ttitle\n007\tNA\n2\t"é; ""b"",\nc"\n'.encode()),
        ("a.CSV.gz", gzip.compress(CSV.encode("utf-8-sig"))),
        ("a.csv", 'My posts\n\n ID ;Title\r\n007;NA\r\n;\r\n2;"é; ""b"",\nc";\r\n'.encode()),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
@pytest.mark.parametrize("batch_bytes", [1, 7, 1000])
def test_files_as_people_save_them(tmp_path, name, content, batch_bytes):
    assert read(tmp_path, name, content, batch_bytes) == EXPECTED


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", b"id,name\n1,a\n", "no header with the columns id, title"),
        ("a.csv", b"id,title\n1,a\n2,a,b\n", "line 3 has 3 cells"),
        ("a.csv", b"id,title,Title\n1,a,b\n", "line 1 names the column title twice"),
        ("a.csv", CSV.encode("cp1252"), "not UTF-8"),
        ("a.json", ARRAY[:-9], "item 2 of the array"),
        ("a.parquet", parquet()[:-9], "cannot read"),
        ("a.jsonl.gz", gzip.compress(LINES)[:-9], "ended before"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_an_unreadable_file_is_named(tmp_path, name, content, cause):
    with pytest.raises(DataError, match=cause):
        read(tmp_path, name, content)
