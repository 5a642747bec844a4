"""What only a folder can do to the sources, wake-ups, notifier and presence."""

import json
import os
import subprocess
import sys
import threading
from datetime import UTC, datetime
from pathlib import Path
from unittest.mock import Mock

import pytest

from loader.adapters.embedded import checksums, disk
from loader.adapters.embedded.notifier import FileNotifier
from loader.adapters.embedded.presence import ProcessPresence
from loader.adapters.embedded.sources import FolderSources
from loader.adapters.embedded.store import FolderStore
from loader.adapters.embedded.wakeups import TimerWakeups
from loader.model.errors import FileGone, ServiceError
from loader.reading.limits import FILE_BYTES


@pytest.fixture
def bucket(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside" / "secret.csv").write_text("secret")
    (tmp_path / "bucket").mkdir()
    (tmp_path / "bucket" / "a.csv").write_text("a")
    return tmp_path / "bucket"


@pytest.fixture
def sources(bucket):
    return FolderSources(bucket)


def test_no_name_leads_out_of_the_bucket(bucket, sources):
    secret = bucket.parent / "outside" / "secret.csv"
    (bucket / "link.csv").symlink_to(secret)
    (bucket / "folder").symlink_to(secret.parent)
    names = ["../outside/secret.csv", str(secret), "link.csv", "folder/secret.csv", "x/../a.csv", "a.csv\0"]
    assert [sources.stat("b", name) for name in names] == [None] * len(names)
    for prefix in ("../", "../outside/", f"{secret.parent}/", "/", "folder/", "link"):
        assert list(sources.files("b", prefix)) == []
    assert [file.name for file in sources.files("b", "")] == ["a.csv"]


def test_a_file_that_became_a_link_out_is_gone(bucket, sources):
    file = sources.stat("b", "a.csv")
    (bucket / "a.csv").rename(bucket.parent / "a.csv")
    (bucket / "a.csv").symlink_to(bucket.parent / "a.csv")
    with pytest.raises(FileGone):
        sources.open(file)


def test_only_regular_files_are_objects(bucket, sources):
    os.mkfifo(bucket / "pipe.csv")
    (bucket / "loop.csv").symlink_to("loop.csv")
    (bucket / "circle").symlink_to(".")
    (bucket / "dangling.csv").symlink_to("nothing")
    (bucket / "inside.csv").symlink_to("a.csv")
    assert [file.name for file in sources.files("b", "")] == ["a.csv", "inside.csv"]
    assert [sources.stat("b", name) for name in ("pipe.csv", "loop.csv", "loop.csv/x")] == [None] * 3


def test_the_generation_follows_content_and_time_but_not_place(bucket, sources):
    path, time = bucket / "a.csv", datetime(2025, 1, 2, 3, 4, 5, tzinfo=UTC)

    def generation(text, seconds):
        path.write_text(text)
        os.utime(path, (seconds, seconds))
        return sources.stat("b", "a.csv").generation

    seen = [generation("a", 1), generation("b", 1), generation("b", time.timestamp())]
    assert len(set(seen)) == 3
    moved = FolderSources(bucket.rename(bucket.with_name("moved"))).resolve("b", "a.csv", "123")
    assert (moved.generation, moved.created) == (seen[-1], time)


@pytest.mark.parametrize("change", ["append", "truncate", "overwrite", "overwrite and set the time back"])
def test_a_change_during_a_read_is_noticed(bucket, sources, change):
    path = bucket / "a.csv"
    path.write_bytes(b"a" * 500_000)
    os.utime(path, (1, 1))
    with sources.open(sources.stat("b", "a.csv")) as stream:
        stream.read(10)
        with path.open("r+b") as writer:
            writer.seek(500_000 if change == "append" else 400_000)
            writer.truncate() if change == "truncate" else writer.write(b"b")
        if change.endswith("back"):
            os.utime(path, (1, 1))
        with pytest.raises((FileGone, ServiceError) if change.endswith("back") else FileGone):
            stream.read()


def test_an_open_file_outlasts_its_replacement(bucket, sources):
    with sources.open(sources.stat("b", "a.csv")) as stream:
        (bucket / "new").write_text("new")
        (bucket / "new").replace(bucket / "a.csv")
        assert stream.read() == b"a"


@pytest.mark.parametrize("key", ["../x", "/x", "a/../../x", "a//b", ".drafts/lock", ""])
def test_no_key_leads_out_of_the_store(tmp_path, key):
    with pytest.raises(ServiceError, match="cannot name an object"):
        FolderStore(tmp_path / "state").put(key, b"", replacing=None)


def test_a_slow_table_delays_no_other_and_a_failed_wakeup_comes_again(clock):
    calls, release, again = [], threading.Event(), threading.Event()

    def wake(table):
        calls.append(table)
        if table == "a.slow":
            release.wait(30)
        elif calls.count(table) == 1:
            raise RuntimeError("once")
        else:
            again.set()

    wakeups = TimerWakeups(clock, wake)
    wakeups.schedule("a.slow", clock.now())
    wakeups.schedule("b.failing", clock.now())
    for _ in range(300):
        if not again.wait(0.1):
            clock.advance(10)
    release.set()
    wakeups.close()
    assert calls == ["a.slow", "b.failing", "b.failing"]


def test_a_torn_line_does_not_spoil_the_next_message(tmp_path):
    path = tmp_path / "messages.jsonl"
    path.write_text('{"topic": "t", "da')
    FileNotifier(path).publish("t", b"whole", {})
    assert json.loads(path.read_text().splitlines()[1])["data"] == "whole"


def test_a_process_is_dead_only_once_it_has_ended():
    presence = ProcessPresence()
    script = (
        "from loader.adapters.embedded.presence import *\n"
        "print(ProcessPresence().name(), flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdin=-1, stdout=-1, text=True) as child:
        name = child.stdout.readline().strip()
        assert not presence.is_dead(name)
        child.kill()
    assert presence.is_dead(name)
    elsewhere = "0" + name
    assert not any(presence.is_dead(other) for other in (presence.name(), elsewhere, "", "a-b-c"))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells when a process started")
def test_a_reused_process_id_is_not_the_old_process():
    assert ProcessPresence().is_dead(ProcessPresence().name() + "1")


def test_a_file_over_the_limit_is_described_without_being_read(bucket, monkeypatch):
    monkeypatch.delattr(checksums.Checksums, "compute")
    os.truncate(bucket / "a.csv", FILE_BYTES + 1)
    sources = FolderSources(bucket)
    [file] = sources.files("b", "")
    assert (file.size, file.checksum) == (FILE_BYTES + 1, None)
    assert sources.stat("b", "a.csv") == file


def test_a_listing_reads_only_wanted_files_and_only_until_their_checksums_are_stored(bucket, monkeypatch):
    store, read, compute = FolderStore(bucket.parent / "state"), [], checksums.Checksums.compute
    monkeypatch.setattr(checksums.Checksums, "compute", lambda *it: read.append(it[1]) or compute(*it))
    monkeypatch.setattr(checksums, "WORTH_STORING", 1)

    def listed():
        read.clear()
        return list(FolderSources(bucket, lambda name: name.endswith(".csv"), store).files("b", ""))

    (bucket / "b.csv").write_text("b")
    (bucket / "c.iso").write_text("c")
    first = listed()
    assert [file.name for file in first] == ["a.csv", "b.csv", "c.iso"]
    assert (listed(), read) == (first, ["a.csv", "b.csv"])  # They may change again within the clock's tick.
    monkeypatch.setattr(checksums, "_CLOCK_TICK_NS", -(10**9))
    assert (listed(), listed(), read) == (first, first, [])

    before = (bucket / "b.csv").stat()
    while (bucket / "b.csv").stat().st_ctime_ns == before.st_ctime_ns:
        (bucket / "b.csv").write_text("B")
        os.utime(bucket / "b.csv", ns=(before.st_atime_ns, before.st_mtime_ns))
    changed = listed()
    assert (changed[0], read) == (first[0], ["b.csv"])
    assert changed[1].generation != first[1].generation

    [key] = store.keys("")
    for damage in ("", "[]", '{"a.csv": 1, "b.csv": []}', '{"a.csv": []}'):
        Path(store.uri(key)).write_text(damage)
        assert (listed(), listed(), read) == (changed, changed, [])


@pytest.mark.parametrize("count", [2, 40])
def test_announced_objects_are_synced_before_they_are_named_and_their_names_after(
    tmp_path, monkeypatch, count
):
    store, syncs = FolderStore(tmp_path), []

    def noting(paths):
        syncs.append((sorted(Path(it).parent.name for it in paths), len(list(store.keys("")))))
        disk.sync(paths)

    for module in ("store", "draft_files"):
        monkeypatch.setattr(f"loader.adapters.embedded.{module}.sync", noting)
    objects = {f"a/b/{number}": b"%d" % number for number in range(count)}
    with store.creating(objects | {"a/b/unused": b""}):
        for key, data in objects.items():
            store.put(key, data, replacing=None)
    assert syncs == [([".drafts"] * (count + 1), 0), (["a"], count)]
    assert {key: store.get(key).data for key in store.keys("")} == objects
    assert list(tmp_path.glob(".drafts/*@*")) == []


@pytest.mark.parametrize("has_links", [True, False])
def test_announced_objects_with_the_same_bytes_stay_apart(tmp_path, monkeypatch, has_links):
    store, objects = FolderStore(tmp_path), dict.fromkeys(("a", "b", "c/d"), b"same")
    if not has_links:
        monkeypatch.setattr(os, "link", Mock(side_effect=PermissionError))
    with store.creating(objects):
        versions = {key: store.put(key, data, replacing=None) for key, data in objects.items()}
    assert store.versions("") == versions
    store.put("a", b"other", replacing=versions["a"])
    store.delete("b")
    assert {key: store.get(key).data for key in store.keys("")} == {"a": b"other", "c/d": b"same"}
