"""The readers and the Parquet writer on Cloud Storage's streams, which are not files."""

import gzip
import io
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from loader.adapters.gcp import download, upload
from loader.loading.staging import sinks
from tests.support import fault_proxy as faults
from tests.support.cloud import FINALIZED

VALUES = [random.Random(n).randbytes(2500).hex() for n in range(200)]
CSV = ("id,v\n" + "".join(f"{n},x{value}\n" for n, value in enumerate(VALUES))).encode()
ROWS = [(n, f"x{value}") for n, value in enumerate(VALUES)]
is_landing_download = faults.endpoint("GET", r"^/download/.*/o/1\.")
LOOKS_FOR_A_COPY = 1
"""The downloads of a file's start that come before its reading."""


def parquet():
    out = io.BytesIO()
    pq.write_table(pa.Table.from_pylist([{"id": n, "v": v} for n, v in ROWS]), out, row_group_size=40)
    return out.getvalue()


@pytest.fixture
def cloud(deploy, storage, monkeypatch):
    """With limits so low that a megabyte takes the path of a large file."""
    monkeypatch.setattr(download, "FIRST_BLOCK_BYTES", 2**17)
    monkeypatch.setattr(upload, "CHUNK_BYTES", 2**18)
    monkeypatch.setattr(sinks, "_IN_MEMORY_BYTES", 2**18)
    return deploy(mode="append", files="*")


@pytest.mark.parametrize(
    ("name", "content", "encoding"),
    [("1.csv", lambda: gzip.compress(CSV), "gzip"), ("1.parquet", parquet, None)],
    ids=["gzip-encoded csv", "parquet"],
)
def test_a_large_file_loads_through_faults_in_both_streams(
    cloud, emulators, storage, name, content, encoding
):
    rules = [
        storage.on(is_landing_download, faults.cut_short, after=LOOKS_FOR_A_COPY + 1),
        storage.on(faults.endpoint("PUT"), faults.lose_request, after=1),
    ]
    cloud.handle(FINALIZED, emulators.upload(cloud.project.bucket, name, content(), encoding))
    assert [rule.hits for rule in rules] == [1, 1]
    assert cloud.rows() == ROWS


@pytest.mark.parametrize(
    ("name", "content", "match", "after"),
    [
        ("1.csv", lambda: CSV, is_landing_download, LOOKS_FOR_A_COPY + 1),
        ("1.parquet", parquet, is_landing_download, LOOKS_FOR_A_COPY + 1),
        ("1.parquet", parquet, faults.endpoint("PUT"), 1),
    ],
    ids=["csv download", "parquet download", "upload"],
)
def test_an_outage_in_mid_stream_is_not_blamed_on_the_file(cloud, storage, name, content, match, after):
    rule = storage.on(match, faults.refuse(503, "backendError", "Unavailable"), times=8, after=after)
    cloud.drop(name, content())
    cloud.pass_time(minutes=10)
    assert (rule.hits, cloud.logged("file_rejected")) == (8, [])
    assert cloud.rows() == ROWS


@pytest.mark.parametrize(("name", "content", "block"), [("1.csv", lambda: CSV, 1), ("1.parquet", parquet, 0)])
def test_bytes_damaged_on_the_way_are_read_again(cloud, storage, name, content, block):
    rule = storage.on(is_landing_download, faults.flip_a_bit, after=LOOKS_FOR_A_COPY + block)
    cloud.drop(name, content())
    cloud.pass_time(minutes=10)
    assert (rule.hits, cloud.logged("file_rejected")) == (1, [])
    assert "CRC32C" in cloud.logged("table_waiting")[0].message
    assert cloud.rows() == ROWS
