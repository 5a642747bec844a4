"""Corrections, identical uploads and copies, under default settings and under each answer to a hold."""

import gzip
import io
import re
import shutil
import zipfile

import pytest

from loader.adapters.embedded.sources import FolderSources
from loader.model.ids import digest
from tests.cli.conftest import shell  # noqa: F401

pytestmark = pytest.mark.usefixtures("without_history")

ADDS_UP = (
    "mode: merge, key: [id], clauses: [{when: not_matched, then: insert}, "
    "{when: matched, then: update, set: {v: '$target.v + $input.v'}}]"
)
OVERWRITES = (
    "mode: merge, key: [id], clauses: [{when: not_matched, then: insert}, {when: matched, then: update}]"
)
INSERTS = "mode: sql, sql: 'INSERT INTO $target SELECT * FROM $input'"
ADDING = ["mode: append", ADDS_UP, INSERTS]
OVERWRITING = ["mode: upsert, key: [id]", "mode: delete_insert, identity: [id]", "mode: replace", OVERWRITES]
ANY, DATED = 'files: "**/*.csv"', 'files: "{day}.csv", as_of: "{day}"'
FOLDER = 'files: "in/*.csv", wait_for: _SUCCESS'


@pytest.fixture
def load(shell):  # noqa: F811
    """Drops a file with these rows, runs the loader, and returns the state and code of what finished."""

    def load(name, *rows, status=0):
        shell.drop(name, "id,v\n" + "".join(f"{id_},{v}\n" for id_, v in rows))
        return [it["code"] or it["state"] for it in shell.run(status)["files"]]

    load.shell = shell

    def advice(name):
        """The commands and settings of the reason, each as it would be typed."""
        reason = shell.story(f"{shell.source}/{name}")["reason"]
        return [": ".join(filter(None, it)) for it in re.findall(r'`(.+?)`(?: to "(\w+)")?', reason)]

    load.table = lambda settings: shell.configure({"t": settings})
    load.rows = lambda: shell.rows("SELECT id, v FROM DS.t ORDER BY id, v")
    load.advice = advice
    return load


@pytest.mark.parametrize("mode", [*ADDING, "mode: upsert, key: [id]", "mode: replace"])
def test_the_same_name_and_bytes_again_are_skipped(load, mode):
    load.table(f"{ANY}, {mode}")
    assert [load("a.csv", (1, 5)), load("a.csv", (1, 5))] == [["loaded"], ["duplicate"]]
    assert load.rows() == [(1, 5)]


@pytest.mark.parametrize("mode", ADDING)
def test_new_bytes_that_would_add_up_are_held_and_each_choice_works(load, mode):
    load.table(f"{ANY}, {mode}")
    load("other.csv", (7, 7))
    load("a.csv", (1, 5), (2, 5))
    assert load("a.csv", (1, 5), (2, 6), status=1) == ["resent"]
    assert load.rows() == [(1, 5), (2, 5), (7, 7)]
    command, *settings = load.advice("a.csv")
    assert settings == ["resent: replace", "resent: add"]
    assert load.shell.story("landing/a.csv")["next"][0] == "loader retry landing/a.csv --replace"
    load.shell.paste(command)
    assert load.rows() == [(1, 5), (2, 6), (7, 7)]

    assert load("a.csv", (3, 1), status=1) == ["resent"]
    load.shell("retry", "landing/a.csv", "--force")
    load.table(f"{ANY}, {mode}, resent: add")
    assert load("a.csv", (4, 1)) == ["loaded"]
    assert load.rows() == [(1, 5), (2, 6), (3, 1), (4, 1), (7, 7)]


@pytest.mark.parametrize("mode", OVERWRITING)
def test_latest_csv_is_simply_the_next_delivery(load, mode):
    load.table(f"{ANY}, {mode}")
    assert [load("latest.csv", (1, v)) for v in (1, 2, 1)] == [["loaded"]] * 3
    assert load.rows() == [(1, 1)]


@pytest.mark.parametrize("mode", ["mode: replace", "mode: upsert, key: [id], snapshot: true"])
def test_a_corrected_snapshot_loads_and_the_brake_compares_it_with_the_earlier_upload(load, mode):
    load.table(f"{DATED}, {mode}")
    load("2025-03-01.csv", (1, 1), (2, 1), (99, 1))
    assert load("2025-03-01.csv", (1, 1), (2, 1), (3, 1)) == ["loaded"]
    assert load("2025-03-01.csv", (1, 1), status=1) == ["delete_brake"]
    assert load.rows() == [(1, 1), (2, 1), (3, 1)]


@pytest.mark.parametrize("mode", [*OVERWRITING[:2], OVERWRITES, "mode: scd2, key: [id]"])
def test_a_dated_correction_that_drops_a_key_is_held_until_it_replaces(load, mode):
    load.table(f"{DATED}, {mode}")
    for v in (5, 1):  # The key must go from each upload that loaded unasked, and not only from the last.
        assert load("2025-03-01.csv", (1, v), (99, 1)) == ["loaded"]
    assert load("2025-03-01.csv", (1, 1), (2, 1), status=1) == ["resent"]
    load.shell.paste(load.advice("2025-03-01.csv")[0])
    assert load.rows() == [(1, 1), (2, 1)]


@pytest.mark.parametrize(
    "mode", ["replace", "upsert, key: [id], snapshot: true", "scd2, key: [id], snapshot: true"]
)
def test_under_resent_replace_the_brake_compares_a_correction_with_the_upload_it_replaces(load, mode):
    load.table(f"{DATED}, mode: {mode}, resent: replace")
    for day, count in ((1, 10), (2, 6), (2, 4)):
        assert load(f"2025-03-0{day}.csv", *((id_, 1) for id_ in range(count)))[-1] == "loaded"
    assert load("2025-03-02.csv", (0, 1), status=1) == ["delete_brake"]
    current = "is_current" if "scd2" in mode else "TRUE"
    assert load.shell.rows(f"SELECT COUNT(*) FROM DS.t WHERE {current}") == [(4,)]


def test_a_file_that_was_empty_may_be_filled(load):
    load.table(f"{ANY}, mode: append, columns: {{id: INT64, v: INT64}}")
    assert [load("a.csv"), load("a.csv", (1, 1))] == [["loaded"]] * 2


def test_a_folder_may_grow_but_is_held_when_it_is_rewritten(load):
    load.table(f"{FOLDER}, mode: append")
    for part in (1, 2):
        load(f"in/{part}.csv", (part, 1))
        assert load("in/_SUCCESS") == ["loaded"]
    (load.shell.root / "landing/in/2.csv").unlink()
    load("in/3.csv", (2, 2))
    assert load("in/_SUCCESS", status=1) == ["resent"]
    load.shell.paste(load.advice("in/_SUCCESS")[0])
    assert load.rows() == [(1, 1), (2, 2)]


@pytest.mark.parametrize(("mode", "together"), [("mode: append", False), (ADDS_UP, True), (INSERTS, False)])
def test_a_copy_is_held_and_stays_out_of_a_migration_and_a_rebuild(load, mode, together):
    load.table(f"{ANY}, {mode}")
    load.shell.drop("orders.csv", "id,v\n1,5\n")
    together or load.shell.run()
    assert load("orders (1).csv", (1, 5), status=1)[-1] == "duplicate"
    load.shell("migrate", "DS.t", "--yes", status=None)
    load.shell("rebuild", "DS.t", "landing", "--yes", status=None)
    assert load.rows() == [(1, 5)]
    assert load.shell.story("landing/orders (1).csv")["state"] == "held"
    load.table(f"{ANY}, {mode}, {load.advice('orders (1).csv')[-1]}")
    load.shell("retry", "DS.t")
    assert sum(v for _, v in load.rows()) == 10


TEXT = "id,v\n1,5\n2,6\n"
SAVINGS = {
    "crlf.csv": TEXT.replace("\n", "\r\n").encode(),
    "plain.csv": TEXT.encode(),
    "bom.csv": TEXT.encode("utf-8-sig"),
    "wide.csv": TEXT.encode("utf-16"),
    "unended.csv": TEXT.strip().encode(),
    "packed.csv.gz": gzip.compress(TEXT.encode()),
}


@pytest.mark.parametrize(
    ("first", "together"), [("plain.csv", True), ("crlf.csv", False), ("packed.csv.gz", False)]
)
def test_a_file_that_was_saved_in_another_way_is_a_copy(load, first, together):
    load.table("files: '*', mode: append")
    load.shell.drop(first, SAVINGS[first])
    if not together:
        load.shell.run()
        (load.shell.root / "landing" / first).unlink()
    copies = [name for name in SAVINGS if name != first]
    for name in copies:
        load.shell.drop(name, SAVINGS[name])
    load.shell.drop("other.csv.gz", gzip.compress(b"id,v\r\n3,7\r\n"))
    stopped = {it["file"].rpartition("/")[2]: it["code"] for it in load.shell.run(1)["files"] if it["code"]}
    assert (stopped, load.rows()) == (dict.fromkeys(copies, "duplicate"), [(1, 5), (2, 6), (3, 7)])
    load.shell.paste(load.advice("bom.csv")[1])
    assert load.rows() == [(1, 5), (2, 6), (3, 7)]


def test_files_that_differ_in_a_last_byte_that_is_not_utf_8_are_no_copies(load):
    load.table("files: '*', mode: append, read: {encoding: latin-1}")
    for name, value in (("a.csv", "caffè"), ("b.csv", "caffé")):
        load.shell.drop(name, f"id,v\n1,{value}".encode("latin-1"))
    load.shell.run()
    assert load.rows() == [(1, "caffè"), (1, "caffé")]


def test_files_that_were_zipped_again_are_a_copy(load):
    load.table("files: '*', mode: append")
    for year, last in ((2021, 2), (2022, 2), (2023, 3)):
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            for name, id_ in (("a.csv", 1), ("b.csv", last)):
                archive.writestr(zipfile.ZipInfo(name, (year, 1, 1, 0, 0, 0)), f"id,v\n{id_},1\n")
        load.shell.drop(f"{year}.zip", packed.getvalue())
    stopped = [it["file"][-8:] for it in load.shell.run(1)["files"] if it["code"] == "duplicate"]
    assert (stopped, load.rows()) == (["2022.zip"], [(1, 1), (1, 1), (2, 1), (3, 1)])


LONG_START = "id,v\n" + "".join(f"{id_},{id_:0>2000}x\n" for id_ in range(40))


@pytest.mark.parametrize("together", [True, False])
def test_long_files_that_start_alike_are_compared_to_their_ends(load, together):
    load.table(f"{ANY}, mode: append")
    for name in "abc":
        load.shell.drop(f"{name}.csv", f"{LONG_START}1,{name}\n")
    together or load.shell.run()
    for name in "abd":
        load.shell.drop(f"saved-{name}.csv", f"{LONG_START}1,{name}\n".replace("\n", "\r\n"))
    stopped = {it["file"].rpartition("/")[2]: it["code"] for it in load.shell.run(1)["files"] if it["code"]}
    assert (stopped, len(load.rows())) == ({"saved-a.csv": "duplicate", "saved-b.csv": "duplicate"}, 4 * 41)


def test_a_damaged_look_at_the_start_of_a_large_file_lets_no_copy_in(load, monkeypatch):
    load.table(f"{ANY}, mode: append, retry: {{initial: 10ms}}")
    text = LONG_START + LONG_START.removeprefix("id,v\n") * 7
    load.shell.drop("a.csv", text)
    load.shell.run()
    load.shell.drop("b.csv", text.replace("\n", "\r\n"))
    damaged, whole = [io.BytesIO(b"?" + text.encode())], FolderSources.open
    monkeypatch.setattr(FolderSources, "open", lambda self, it: damaged.pop() if damaged else whole(self, it))
    assert [it["code"] for it in load.shell.run(1)["files"]] == ["duplicate"]


@pytest.mark.parametrize(("mode", "together"), [("mode: append", True), (ADDS_UP, False)])
def test_another_version_of_a_name_is_held_until_it_replaces(load, mode, together):
    load.table(f"{ANY}, {mode}")
    load.shell.drop("a.csv", "id,v\n1,5\n")
    together or load.shell.run()
    assert load("a_v2.csv", (1, 6), status=1)[-1] == "resent"
    load.shell("rebuild", "DS.t", "landing", "--yes", status=None)
    assert load.rows() == [(1, 5)]
    load.shell.paste(load.advice("a_v2.csv")[0])
    assert load("a (final).csv", (1, 7), status=1) == ["resent"]
    load.shell("rebuild", "DS.t", "landing", "--yes", status=None)
    assert load.rows() == [(1, 6)]


def test_versions_in_any_order_and_names_that_are_none(load):
    load.table(f"{ANY}, mode: append, resent: replace")
    names = ["a_v2.csv", "b_v2.csv", "a_2.csv", "a_new.csv", "a_vat.csv", "a (1).csv", "v2/a.csv", "a.csv"]
    for number, name in enumerate(names):
        load.shell.drop(name, f"id,v\n{number},1\n")
    assert [it["code"] for it in load.shell.run(1)["files"]] == [None] * 7 + ["resent"]
    load.table(f"{ANY}, mode: append, {load.advice('a.csv')[-1]}")
    load.shell("retry", "DS.t")
    assert len(load.rows()) == 8


def test_a_dated_version_loads_unless_it_drops_a_key(load):
    load.table("files: '{day:%Y-%m-%d}*.csv', as_of: '{day}', mode: upsert, key: [id]")
    load("2025-03-01.csv", (1, 1), (99, 1))
    assert load("2025-03-01_v2.csv", (1, 2), (99, 1)) == ["loaded"]
    assert load("2025-03-01_v3.csv", (1, 3), status=1) == ["resent"]
    assert "version of gs://landing/2025-03-01_v2" in load.shell.story("landing/2025-03-01_v3.csv")["reason"]
    load.shell.paste(load.advice("2025-03-01_v3.csv")[0])
    assert load.rows() == [(1, 3)]


def test_the_sender_of_a_held_copy_is_not_told_that_it_was_not_needed(load):
    load.table(f"{ANY}, mode: append")
    load("a.csv", (1, 5))
    load("b.csv", (1, 5), status=1)
    load.shell("report", "landing/b.csv", "--out", "sender.html")
    page = (load.shell.root / "sender.html").read_text()
    assert ("until someone has looked at it" in page, "The same file was loaded" in page) == (True, False)


def test_a_copy_may_take_the_place_of_its_original(load):
    load.table(f"{ANY}, mode: append")
    load("a.csv", (1, 5))
    load("b.csv", (1, 5), status=1)
    load.shell.paste(load.advice("b.csv")[1])
    assert (load.rows(), load.shell.story("landing/a.csv")["state"]) == ([(1, 5)], "undone")


def test_a_renamed_source_folder_and_a_copy_inside_a_folder_are_held(load):
    load.table(f"{FOLDER}, mode: append")
    load("in/1.csv", (1, 1))
    load("in/_SUCCESS")
    shutil.move(load.shell.root / "landing", load.shell.root / "moved")
    assert [it["code"] for it in load.shell("run", "moved", "--json", status=1).json["files"]] == [
        "duplicate"
    ]
    load("in/2.csv", (2, 2)), load("in/2 (1).csv", (2, 2))
    load.shell.configure({"u": f"{FOLDER}, mode: append"})
    assert load("in/_SUCCESS", status=1) == ["duplicate"]


@pytest.mark.parametrize("paths", [DATED, 'files: "{day}.csv", path_columns: [day]'])
def test_the_same_bytes_for_another_day_load_in_one_batch_with_a_remark(load, paths):
    load.table(f"{paths}, mode: append")
    for day in (1, 2, 3):
        load.shell.drop(f"2025-03-0{day}.csv", "id,v\n1,5\n")
    files = load.shell.run()["files"]
    assert ([len(it["remarks"]) for it in files], len({it["batch"] for it in files})) == ([0, 1, 1], 1)
    assert len(load.rows()) == 3


def test_files_with_no_rows_are_no_copies_and_do_not_take_a_batch_each(load):
    load.table(f"{ANY}, mode: append, columns: {{id: INT64, v: INT64}}")
    for number in range(6):
        load.shell.drop(f"{number}.csv", "id,v\n")
    files = load.shell.run()["files"]
    assert ({it["state"] for it in files}, len({it["batch"] for it in files})) == ({"loaded"}, 2)


def test_other_bytes_with_the_same_checksum_are_no_copy(load, monkeypatch):
    monkeypatch.setattr("loader.state.protocol.deliveries.digest", _with_equal_checksums())
    load.table(f"{ANY}, mode: append")
    assert [load("a.csv", (1, 5)), load("b.csv", (2, 6))] == [["loaded"]] * 2


def _with_equal_checksums():
    return lambda *parts, **named: digest(*(parts[:1] if isinstance(parts[0], int) else parts), **named)
