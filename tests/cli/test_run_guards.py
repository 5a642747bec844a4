"""`loader run` takes no half-written file, applies none that another state applied, and hides none."""

import re
import shutil
import sys

import pytest

IDS = "SELECT id FROM DS.t ORDER BY id"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells who is writing a file")
@pytest.mark.parametrize("marker", ["", ", wait_for: _SUCCESS"])
def test_a_file_that_is_being_written_is_left_for_the_next_run(shell, marker):
    shell.configure({"t": f"files: t/*.csv, mode: append{marker}"})
    shell.drop("t/_SUCCESS", "")
    with (shell.root / "landing/t/a.csv").open("wb", buffering=0) as out:
        out.write(b"id\n12")
        report = shell.run()
        assert (report["files"], [it["file"] for it in report["not_taken"]]) == ([], ["gs://landing/t/a.csv"])
        out.write(b"34\n")
    assert shell.run()["not_taken"] == []
    assert shell.rows(IDS) == [(1234,)]


@pytest.mark.parametrize(("manifest", "late"), [("", "b.csv"), (", manifest: {file: name}", "a.csv")])
def test_a_file_that_is_newer_than_its_loaded_marker_is_named(shell, manifest, late):
    shell.configure({"t": f"files: t/*.csv, mode: replace, wait_for: done{manifest}"})
    shell.drop("t/done", "name\na.csv\n")
    shell.drop("t/a.csv", "id\n1\n")
    assert shell.run()["not_taken"] == shell.run()["not_taken"] == []
    shell.drop(f"t/{late}", "id\n2\n")
    assert f"t/{late} was not taken" in shell("run", "landing").out
    shell.drop("t/done", "name\na.csv\n")
    assert shell.run()["not_taken"] == []
    assert (2,) in shell.rows(IDS)


def test_a_state_that_lost_its_receipts_does_not_load_the_files_again(shell):
    shell.configure({"t": "files: t/*, mode: append"})
    shell.drop("t/a.csv", "id\n1\n")
    shell.run()
    for path in (shell.root / ".loader").rglob("*"):
        if path.is_file() and not path.name.startswith("warehouse"):
            path.unlink()
    shell.drop("t/b.csv", "id\n2\n")

    [advice] = re.findall("`(.*)`", shell("run", "landing", status=2).err)
    for command in (("erase", "DS.t", "id=1"), ("migrate", "DS.t")):
        assert "under another state" in shell(*command, "--yes", status=1).out
    assert shell.rows(IDS) == [(1,)]
    shell.paste(f"{advice} --yes")
    shell.drop("t/c.csv", "id\n3\n")
    shell.run()
    assert shell.rows(IDS) == [(1,), (2,), (3,)]


def test_a_state_that_is_restored_from_a_backup_does_not_apply_the_later_files_again(shell):
    shell.configure({"t": "files: t/*, mode: append"})
    shell.drop("t/a.csv", "id\n1\n")
    shell.run()
    state, backup = shell.root / ".loader", shell.root / "backup"
    shutil.copytree(state, backup, ignore=shutil.ignore_patterns("warehouse*"))
    forgotten = shell.drop("t/b.csv", "id\n2\n")
    shell.run()
    for path in state.rglob("*"):
        if path.is_file() and not path.name.startswith("warehouse"):
            path.unlink()
    shutil.copytree(backup, state, dirs_exist_ok=True)
    shell.drop("t/c.csv", "id\n3\n")

    assert [it["code"] for it in shell.run(status=1)["files"]] == ["another_state", None]
    shell("retry", forgotten, status=1)
    shell("skip", forgotten)
    assert shell.rows(IDS) == [(1,), (2,), (3,)]


def test_of_two_deployments_only_the_one_that_last_took_the_table_over_feeds_it(shell):
    """The two share the warehouse and nothing else, not even the history."""
    state, aside = shell.root / ".loader", shell.root / "aside"
    aside.mkdir()

    def switch_to(dataset, more=""):
        own = [it for it in state.iterdir() if not it.name.startswith("warehouse")] if state.exists() else []
        (other := shell.root / "other").mkdir()
        for folder, paths in ((other, own), (state, list(aside.iterdir()))):
            for path in paths:
                shutil.move(path, folder)
        other.replace(aside)
        shell.configure({"t": f"files: t/*, mode: append{more}"})
        config = shell.root / "loader.yaml"
        config.write_text(f"state_dataset: {dataset}\n{config.read_text()}")

    def send(id_, status):
        # Like an event, `retry` records the one file that it is given.
        file = shell.drop(f"t/{id_}.csv", f"id\n{id_}\n")
        return shell("retry", file, "--json", status=status).json["files"][0]["code"]

    switch_to("first")
    shell.drop("t/1.csv", "id\n1\n")
    shell.run()
    switch_to("second", ", since: 2020-01-01")
    assert send(2, status=1) == "another_state"
    shell("retry", "landing/t/2.csv", "--force")
    assert send(3, status=0) is None
    switch_to("first")
    assert send(4, status=1) == "another_state"
    assert shell.rows(IDS) == [(1,), (2,), (3,)]


def test_a_state_that_takes_a_table_over_does_not_load_what_the_lost_one_did(shell):
    shell.configure({"t": "files: t/*, mode: append, since: 2020-01-01"})
    shell.drop("t/a.csv", "id\n1\n")
    shell.run()
    for path in (shell.root / ".loader").rglob("*"):
        if path.is_file() and not path.name.startswith("warehouse"):
            path.unlink()
    file = shell.drop("t/b.csv", "id\n2\n")
    shell("retry", file, status=1)
    shell("retry", file, "--force")
    shell.drop("t/c.csv", "id\n3\n")
    assert [it["code"] for it in shell.run(status=1)["files"]] == ["another_state", None]
    assert shell.rows(IDS) == [(1,), (2,), (3,)]
