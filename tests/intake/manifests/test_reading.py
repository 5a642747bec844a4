"""Manifests as senders write them, and the names that their paths stand for."""

import base64
import gzip
import hashlib
import io
import json
from datetime import UTC, datetime

import pytest

from loader.intake.listed_names import with_object_names
from loader.model.errors import Rejected
from loader.model.patterns.object_names import parse_pattern
from loader.model.values import SourceFile
from loader.reading.manifests import MANIFEST_BYTES, read_manifest
from loader.state.protocol.manifests import Listed
from tests.config.helpers import faults, one_table, table

MD5 = hashlib.md5(b"x")
COUNTS = "{file: name, rows: rows}"


def manifest_file(size=1):
    return SourceFile("landing", "in/1/manifest", "1", size, None, datetime(2025, 1, 1, tzinfo=UTC))


def read(settings, content):
    data = content.encode() if isinstance(content, str) else content
    own = table("wait_for: manifest", f"manifest: {settings}").manifest
    return read_manifest(lambda: io.BytesIO(data), manifest_file(len(data)), own)


@pytest.mark.parametrize(
    ("settings", "content"),
    [
        (COUNTS, "name,rows\n7.csv,1234\nb c.csv,0\n"),
        (COUNTS, "\ufeffName;Rows\r\n7.csv;1.234\r\n b c.csv ;0\r\n\r\n"),
        (COUNTS, 'name\trows\n7.csv\t"1,234"\nb c.csv\t0'.encode("utf-16")),
        (COUNTS, '<r><f name="7.csv" rows="1234" x=""/><f name="b c.csv" rows="0"><x/></f></r>'),
        (COUNTS, gzip.compress(b"name,rows\n7.csv,0001234\nb c.csv,0\n", mtime=0)),
        (COUNTS, '{"name": "7.csv", "rows": 1234}\n{"name": "b c.csv", "rows": "0"}\n'),
        (COUNTS, '{"day": 1, "files": [{"name": "7.csv", "rows": 1234}, {"name": "b c.csv", "rows": 0}]}'),
        ("{file: a, rows: b, read: {names: [a, b]}}", "7.csv|1234\nb c.csv|0\n"),
        (
            "{root: a.b, file: f, rows: m.n}",
            '{"a":{"b":[{"f":"7.csv","m":{"n":1234}},{"f":"b c.csv","m":{"n":0}}]}}',
        ),
    ],
    ids=range(9),
)
def test_every_spelling_gives_the_same_list(settings, content):
    assert read(settings, content) == [Listed("7.csv", rows=1234), Listed("b c.csv", rows=0)]


def test_a_name_that_looks_like_a_number_stays_as_it_is():
    assert read(COUNTS, "name,rows\n007,1\n1.50,2\n") == [Listed("007", rows=1), Listed("1.50", rows=2)]


@pytest.mark.parametrize("settings", ["{file: reportKeys}", "{root: reportKeys, file: key}"])
@pytest.mark.parametrize("names", [[], ["a.csv"], ['"; DROP', "b.csv"]])
def test_a_list_of_plain_names(settings, names):
    document = {"columns": [{"name": "x"}], "reportKeys": names}
    assert read(settings, json.dumps(document)) == [Listed(name) for name in names]


@pytest.mark.parametrize(
    ("settings", "content"),
    [
        ("md5sum", f"{MD5.hexdigest()}  a b.csv\n"),
        ("md5sum", f"# made tonight\r\n{MD5.hexdigest().upper()} *a b.csv\r\n".encode("utf-16")),
        ("md5sum", f"MD5 (a b.csv) = {MD5.hexdigest()}"),
        ("{file: name, md5: hash}", f"name,hash\na b.csv,{base64.b64encode(MD5.digest()).decode()}\n"),
    ],
    ids=range(4),
)
def test_checksums(settings, content):
    assert read(settings, content) == [Listed("a b.csv", md5=MD5.hexdigest())]


@pytest.mark.parametrize(
    ("settings", "content", "cause"),
    [
        (COUNTS, "", "it is empty"),
        (COUNTS, "file,rows\na.csv,1\n", "`manifest.file` is 'name', but its rows have 'file', 'rows'"),
        (COUNTS, "name,count\na.csv,1\n", "`manifest.rows` is 'rows', but no file has such a value"),
        (COUNTS, "name,rows\na.csv,-1\n", "line 2: '-1' is not a number of rows"),
        (COUNTS, "name,rows\na.csv,1\n,2\nb.csv,3\n", "line 3 names no file"),
        (COUNTS, '[{"name": "a.csv", "rows": 1}, {"name": "b', "cut off"),
        (COUNTS, '[{"name": "a.csv", "rows": 1}, 7]', "not a JSON object"),
        ("{root: entries, file: url}", '{"files": []}', "Set `manifest.root`"),
        ("{file: entries}", '{"entries": [{"url": "a"}]}', "as `manifest.root`"),
        ("sha256sum", f"{MD5.hexdigest()}  a.csv\n", "is not a checksum by sha256"),
        ("sha256sum", "\x1b[31m nothing\n", r"line 1, '\x1b[31m nothing'"),
        ("{file: name}", "name\n" + "a.csv\n" * 10_000, "more than 9,999 files"),
        ("{file: name}", b"\n" * (MANIFEST_BYTES + 1), "limit of 16 MiB"),
        (COUNTS, gzip.compress(b"[" + b" " * MANIFEST_BYTES + b"{}]", 1), "limit of 16 MiB"),
    ],
    ids=range(14),
)
def test_a_fault_is_named(settings, content, cause):
    with pytest.raises(Rejected) as refused:
        read(settings, content)
    assert refused.value.code == "bad_manifest"
    assert str(refused.value).startswith("gs://landing/in/1/manifest: ")
    assert cause in str(refused.value)


def names_of(*paths, files="in/**/*.csv"):
    def is_wanted(name):
        return parse_pattern(files).match(name) is not None

    rows = [it if isinstance(it, Listed) else Listed(it) for it in paths]
    return [it.name for it in with_object_names(manifest_file(), rows, is_wanted)]


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("a.csv", "in/1/a.csv"),
        ("./in/a.csv", "in/1/in/a.csv"),
        ("sub\\a.csv", "in/1/sub/a.csv"),
        ("../2/a.csv", "in/2/a.csv"),
        ("in/2/a.csv", "in/2/a.csv"),
        ("/in/a.csv", "in/a.csv"),
        ("s3://theirs/in/a%20.csv", "in/a%20.csv"),
        ("gs://another-bucket/in/a.csv", "in/a.csv"),
        ("https://files.example/in/a%20b.csv?signature=1", "in/a b.csv"),
        ("file:///etc/passwd", "etc/passwd"),
    ],
)
def test_a_path_names_an_object_of_the_manifests_bucket(path, name):
    assert names_of(path) == [name]


def test_a_plain_path_is_from_the_top_if_only_that_matches():
    assert names_of("data/a.csv", files="data/*.csv") == ["data/a.csv"]


def test_a_repeat_and_the_manifest_itself_are_left_out():
    assert names_of("a.csv", "./a.csv", "manifest") == ["in/1/a.csv"]


@pytest.mark.parametrize(
    ("paths", "cause"),
    [
        *(
            ([it], "outside the bucket")
            for it in ("../../../a.csv", "/../a", "s3://b/in/../../a", "..\\..\\..\\a")
        ),
        (["https://h/%2e%2e/a.csv"], "outside the bucket"),
        *(
            ([it], "cannot be the name")
            for it in ("sub/", "gs://b", "a\0.csv", "a\n.csv", "\ud800", "a" * 1025)
        ),
        ([Listed("a.csv", rows=1), Listed("a.csv", rows=2)], "listed twice"),
    ],
    ids=range(12),
)
def test_a_path_that_is_refused(paths, cause):
    with pytest.raises(Rejected, match=cause):
        names_of(*paths)


@pytest.mark.parametrize(
    ("lines", "fault"),
    [
        (["manifest: md5sum"], "manifest needs wait_for"),
        (["wait_for: m", "manifest: sha1sum"], "expected one of sha256sum, md5sum"),
        (["wait_for: m", "manifest: {rows: n}"], "file is required"),
        (
            ["wait_for: m", "manifest: {file: f, rows: n}", "read: {engine: bigquery}"],
            "rows cannot be honoured",
        ),
        (["wait_for: m", "manifest: {file: f, read: {preset: dms}}"], "preset has no effect on a manifest"),
        (["wait_for: m", "manifest: {file: f, read: {varies: root}}"], "varies has no effect on a manifest"),
    ],
)
def test_settings_that_cannot_work_are_refused(lines, fault):
    [found] = faults(one_table(*lines))
    assert fault in found
