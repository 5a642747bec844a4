"""`loader wait` and `loader run --strict`, as a scheduler uses them."""

from datetime import timedelta

import pytest

from loader.app.loading import Loading
from loader.app.wiring import SystemClock
from loader.runtime.timing import TimeBudget

ITEMS = "files: 'items/*.csv', mode: append, columns: {id: INT64}"


def wait(shell, *files, status):
    report = shell("wait", *files, "--timeout", "0s", "--json", status=status).json
    assert report["ok"] == (status == 0)
    return report["timed_out"], [it["code"] or it["state"] for it in report["files"]]


def test_wait_ends_once_another_loader_has_loaded_a_file_that_was_not_there_yet(shell, monkeypatch):
    shell.configure({"a": ITEMS, "b": ITEMS})
    shell.drop("items/0.csv", "id\n0\n")
    shell.run()
    monkeypatch.setenv("LOADER_BUCKETS", str(shell.root / "landing"))
    other = shell.another_loader()
    first, second = other.router.literal_tables()
    steps = [
        lambda: shell.drop("items/1.csv", "id\n1\n"),
        lambda: list(other.recorder.record_new(other.landing.wanted_files("landing"))),
        lambda: Loading(other).drain_until_stuck([first]),
        lambda: Loading(other).drain_until_stuck([second]),
    ]
    sleep = TimeBudget.sleep
    monkeypatch.setattr(
        TimeBudget,
        "sleep",
        lambda time, seconds: sleep(time, seconds) if time is other.time else steps.pop(0)(),
    )
    assert shell("wait", "landing/items/1.csv").out.count("loaded") == 2
    assert steps == []


def test_wait_fails_at_once_for_a_file_that_will_not_load_and_loads_nothing(shell):
    shell.configure({"t": ITEMS + ", on_reject: pause"})
    good, bad, behind = (shell.drop(f"items/{n}.csv", f"id\n{id_}\n") for n, id_ in enumerate("1x3"))
    assert wait(shell, good, "landing/items/later.csv", status=1) == (True, ["not_recorded"] * 2)
    assert wait(shell, good, "landing/other.txt", status=1) == (False, ["not_recorded", "no_table"])
    shell.run(status=1)
    assert wait(shell, good, status=0) == (False, ["loaded"])
    assert wait(shell, good, bad, status=1) == (False, ["loaded", "bad_rows"])
    assert wait(shell, behind, status=1) == (False, ["paused"])
    shell("skip", bad)
    assert wait(shell, bad, status=1) == (False, ["skipped"])
    shell.drop("items/0.csv", "id\n1\n")
    shell.run()
    assert wait(shell, good, behind, status=0) == (False, ["duplicate", "loaded"])
    shell("undo", good, behind, "--yes")
    assert [wait(shell, it, status=1) for it in (good, behind)] == [
        (False, ["duplicate"]),
        (False, ["undone"]),
    ]


def test_wait_since_passes_over_the_earlier_upload_of_a_name_that_is_used_again(shell):
    shell.configure({"t": "files: latest.csv, mode: replace"})
    file, tonight = shell.drop("latest.csv", "id\n1\n"), "--since=2025-01-01T01:00:02+01:00"
    shell.run()
    assert wait(shell, file, "--since=2025-01-01", status=0) == (False, ["loaded"])
    assert wait(shell, file, tonight, status=1) == (True, ["not_recorded"])
    shell.drop("latest.csv", "id\n2\n")
    shell.run()
    assert wait(shell, file, tonight, status=0) == (False, ["loaded"])
    (shell.root / file).unlink()
    assert wait(shell, file, tonight, status=0) == (False, ["loaded"])
    assert wait(shell, file, "--since=6h", status=1) == (True, ["not_recorded"])
    assert "give a time" in shell("wait", file, "--since=yesterday", status=2).err


def test_wait_does_not_take_yesterdays_upload_of_a_reused_name_for_todays(shell, monkeypatch):
    shell.configure({"t": "files: '*.csv', mode: upsert, key: [id]"})
    for text in ("id\n1\n", "id\n2\n"):
        latest, dated = (shell.drop(name, text) for name in ("latest.csv", "2025-01-01.csv"))
        shell.run()
    once = shell.drop("orders.csv", "id\n3\n")
    shell.run()
    assert wait(shell, latest, once, status=0) == (False, ["loaded"] * 2)

    now = SystemClock.now
    monkeypatch.setattr(SystemClock, "now", lambda clock: now(clock) + timedelta(hours=23))
    assert wait(shell, latest, status=1) == (True, ["not_recorded"])
    assert wait(shell, dated, once, status=0) == (False, ["loaded"] * 2)
    assert wait(shell, latest, "--since=2025-01-01", status=0) == (False, ["loaded"])
    shell.drop("latest.csv", "id\n2\n")
    shell.run()
    assert wait(shell, latest, status=0) == (False, ["duplicate"])


@pytest.mark.parametrize(
    "words", [["wait", "a.csv", "--timeout", "5"], ["wait", "shop.t"], ["run", ".", "--strict", "--watch"]]
)
def test_a_wrong_call_exits_with_2(shell, words):
    shell.configure({"t": ITEMS})
    assert shell(*words, status=2).err


def test_a_strict_run_fails_until_the_stopped_file_of_its_source_is_settled(shell):
    shell.configure({"t": ITEMS})
    shell.drop("items/a.csv", "id\nx\n")
    shell("run", "landing", "--strict", status=1)
    assert "stopped" not in shell.run()
    assert "still rejected" in shell("run", "landing", "--strict", status=1).out
    (shell.root / "landing/items/a.csv").unlink()
    [stopped] = shell("run", "landing", "--strict", "--json", status=1).json["stopped"]
    assert stopped["file"] == "gs://landing/items/a.csv"
    (shell.root / "elsewhere").mkdir()
    shell("run", "elsewhere", "--strict")
    shell.drop("items/a.csv", "id\n1\n")
    assert shell("run", "landing", "--strict", "--json").json["stopped"] == []
