"""`loader migrate` and `loader rebuild`, as a person meets them."""

import re

import pytest

from loader.adapters.embedded.warehouse import DuckWarehouse
from loader.app.loading import Loading
from loader.app.wiring import SystemClock
from loader.model.values import TableRef
from loader.replay.restater import Restater
from loader.state.storage.table import TableState
from tests.support.fault_proxy import fail_job, statement

UPSERT = "files: '*.csv', mode: upsert, key: [id]"
HISTORY = {f"loader_state.{name}" for name in ("history_rows", "loads", "bad_rows")}


class Killed(BaseException):
    pass


@pytest.fixture
def loaded(shell):
    shell.configure({"t": f"{UPSERT}, columns: {{zip: INT64}}"})
    shell.drop("1.csv", "id,zip,day\n1,007,2025-01-01\n2,007,2025-01-02\n")
    shell.drop("2.csv", "id,zip,day\n3,010,2025-01-02\n")
    shell.run()
    return shell


def rows(shell):
    return shell.rows("SELECT * FROM DS.t ORDER BY id")


def spec(shell):
    return shell.another_loader().ports.warehouse.table(TableRef(shell.dataset, "t")).spec


def migrate(shell, *words, status=0):
    return shell("migrate", "DS.t", "--yes", "--json", *words, status=status).json["tables"][0]


def test_drift_is_shown_until_a_new_type_brings_the_zeros_back(loaded):
    assert "Nothing to migrate" in loaded("migrate").out
    loaded.configure({"t": f"{UPSERT}, columns: {{zip: STRING}}"})
    assert "zip as STRING" in loaded.table("t")["drift"][0]
    for words in (("status",), ("run", "landing")):
        assert "loader migrate shop.t" in loaded(*words).out
    assert "loader migrate shop.t" in loaded("plan", "landing/1.csv", status=None).out
    shown = loaded("migrate", "--dry-run").out
    assert "3 changed" in shown and "change zip from INT64 to STRING" in shown
    loaded("migrate", "--yes")
    assert ([row[1] for row in rows(loaded)], loaded.table("t")["drift"]) == (["007", "007", "010"], [])
    assert loaded.run()["files"] == []


@pytest.mark.parametrize(
    ("change", "drift", "ids"),
    [("key: [zip]", "`key`", [2, 3]), ("key: [id], where: $input.id > 2", "`where`", [3])],
)
def test_a_setting_that_the_table_cannot_show_is_drift_too(loaded, change, drift, ids):
    loaded.configure({"t": f"files: '*.csv', mode: upsert, columns: {{zip: INT64}}, {change}"})
    assert drift in loaded.table("t")["drift"][0]
    migrate(loaded)
    assert ([row[0] for row in rows(loaded)], loaded.table("t")["drift"]) == (ids, [])


def test_a_rename_and_an_exclusion_need_no_file_and_keep_descriptions_and_other_writers_rows(shell):
    shell.configure({"t": UPSERT})
    columns = "id INT64, name STRING OPTIONS (description = 'As sent'), ssn STRING"
    shell("query", f"CREATE TABLE shop.t ({columns}) OPTIONS (description = 'People')")
    shell("query", "INSERT INTO shop.t VALUES (9, 'theirs', 'x')")
    file = shell.drop("1.csv", "id,name,ssn\n1,a,x\n")
    shell.run()
    (shell.root / file).unlink()
    shell.configure({"t": f"{UPSERT}, exclude: [ssn], columns: {{label: {{aliases: [name]}}}}"})
    assert migrate(shell)["schema_changes"] == ["rename name to label", "drop ssn"]
    assert rows(shell) == [(1, "a"), (9, "theirs")]
    assert spec(shell).fields[1].description == "As sent"
    assert "People" in shell.another_loader().ports.warehouse.extras(spec(shell).ref).options["description"]


def test_other_partitions_are_announced_and_the_old_table_is_kept(loaded):
    before = rows(loaded)
    loaded.configure({"t": f"{UPSERT}, columns: {{zip: INT64}}, partition_by: day"})
    result = migrate(loaded)
    kept = re.search(r"kept as (\S+)\.", result["remarks"][-1])[1]
    assert (result["gap"], spec(loaded).partitioning.column) == (True, "day")
    assert rows(loaded) == loaded.rows(f"SELECT * FROM {kept} ORDER BY id") == before
    loaded("query", "ALTER TABLE shop.t SET OPTIONS (partition_expiration_days = 7)")
    loaded.configure({"t": f"{UPSERT}, columns: {{zip: INT64}}"})
    assert "partition expiry" in migrate(loaded, status=1)["objections"][0]


@pytest.mark.parametrize("command", [("migrate", "shop.t"), ("rebuild", "shop.t", "landing")])
@pytest.mark.parametrize("expr", ["$input.zipp", "1 / ($input.id - 3)"])
def test_a_mistake_in_the_config_changes_nothing(loaded, command, expr):
    before = rows(loaded)
    loaded.configure({"t": f"{UPSERT}, columns: {{zip: INT64, x: {{expr: '{expr}'}}}}"})
    assert re.search("zipp|division by zero", loaded(*command, "--yes", status=1).out)
    assert (rows(loaded), loaded.table("t")["unfinished"]) == (before, [])
    assert loaded.story("landing/2.csv")["state"] == "loaded"


def test_the_rows_and_columns_of_other_writers_are_converted_and_stay(loaded):
    loaded("query", "ALTER TABLE shop.t ADD COLUMN n INT64")
    loaded("query", "INSERT INTO shop.t (id, zip) VALUES (9, 90210)")
    loaded("query", "UPDATE shop.t SET n = id WHERE TRUE")
    loaded("query", "DELETE FROM shop.t WHERE id = 2")
    loaded.configure({"t": f"{UPSERT}, columns: {{zip: STRING}}"})
    migrate(loaded)
    assert loaded.rows("SELECT id, zip, n FROM shop.t ORDER BY id") == [
        (1, "007", 1),
        (3, "010", 3),
        (9, "90210", 9),
    ]


def test_a_file_that_was_forced_in_stays_forced(shell):
    shell.configure({"t": f"{UPSERT}, snapshot: true"})
    shell.drop("1.csv", "id\n1\n2\n3\n")
    small = shell.drop("2.csv", "id\n1\n")
    shell.run(status=1)
    shell("retry", small, "--force")
    migrate(shell)
    shell("rebuild", "shop.t", "landing", "--yes")
    assert rows(shell) == [(1,)]


@pytest.mark.parametrize("command", [("migrate", "shop.t"), ("rebuild", "shop.t", "landing")])
def test_a_file_that_is_loaded_just_before_the_swap_is_in_the_result_once(shell, monkeypatch, command):
    shell.configure({"t": "files: '*.csv', mode: append"})
    shell.drop("1.csv", "id\n1\n")
    shell.run()
    open_swap = Restater._open_swap

    def after_the_function(*given):
        if not (shell.root / "landing/2.csv").exists():
            shell.drop("2.csv", "id\n2\n")
            function = shell.another_loader()
            list(function.recorder.record_new(function.landing.wanted_files("landing")))
            assert Loading(function).drain_until_stuck([TableRef("shop", "t")]).popitem()[1].receipts
        open_swap(*given)

    monkeypatch.setattr(Restater, "_open_swap", after_the_function)
    shell(*command, "--yes")
    assert (rows(shell), shell.run()["files"]) == ([(1,), (2,)], [])


def killed_at(shell, monkeypatch, is_the_moment):
    write_head = TableState.write_head

    def dying(state, head, version):
        written = write_head(state, head, version)
        if is_the_moment(state, head):
            raise Killed
        return written

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(TableState, "write_head", dying)
        migrate(shell)


@pytest.mark.parametrize("then", ["again", "cancel"])
@pytest.mark.parametrize(
    "is_the_moment",
    [
        lambda state, head: state._shadow and head.last_commit,
        lambda state, head: head.batch and head.batch.swap,
    ],
    ids=["building", "swapping"],
)
def test_one_that_was_killed_goes_on_or_is_cancelled(loaded, monkeypatch, is_the_moment, then):
    before = rows(loaded)
    loaded.configure({"t": f"{UPSERT}, columns: {{zip: STRING}}"})
    killed_at(loaded, monkeypatch, is_the_moment)
    assert (rows(loaded), loaded.table("t")["unfinished"][0]["command"]) == (before, "migrate")
    if then == "cancel":
        assert "dry run" in loaded("migrate", "shop.t", "--cancel", "--dry-run", status=2).err
        assert "cancelled: migrate" in loaded("migrate", "shop.t", "--cancel").out
        loaded.run()
    else:
        migrate(loaded)
    assert rows(loaded)[0][1] == (7 if then == "cancel" else "007")
    assert loaded.table("t")["unfinished"] == []
    warehouse = DuckWarehouse(loaded.root / ".loader/warehouse.duckdb", None, SystemClock())
    with warehouse._turns.take() as session:
        left = set(session.catalog.entries()) - HISTORY
    assert sorted(name.partition(".")[0] for name in left) == ["loader_state_ledger", "shop"]
    warehouse.close()


def test_a_list_in_where_keeps_people_out_of_the_table_and_its_history(shell):
    shell.configure({"t": f"{UPSERT}, where: '$input.id NOT IN (SELECT id FROM shop.erased)'"})
    shell("query", "CREATE TABLE shop.erased (id INT64 NOT NULL)")
    shell.drop("1.csv", "id,name\n41,a\n42,b\n")
    broken = shell.drop("0.csv", "id,name\n41,a\n42,Erika,extra\n")
    shell.run(status=1)
    history = "SELECT reason, value FROM loader_state.history_rows"
    assert "Erika" in repr(shell.rows(history))
    shell("skip", broken)
    shell("query", "INSERT INTO shop.erased VALUES (42)")
    migrate(shell)
    assert ("Erika" in repr(shell.rows(history)), rows(shell)) == (False, [(41, "a")])


def test_on_google_cloud_protections_and_the_byte_limit_refuse_and_change_nothing(cloud, bigquery):
    cloud.configure({"t": f"{UPSERT}, columns: {{zip: INT64}}"})
    cloud.drop("1.csv", "id,zip\n1,007\n")
    cloud.run()
    cloud.emulators.add_iam_binding(TableRef(cloud.dataset, "t"))
    cloud.configure({"t": f"{UPSERT}, columns: {{zip: STRING}}"})
    assert "would lose its" in migrate(cloud, "--force", status=1)["objections"][0]

    # A new column needs no new table, so the access rule is no obstacle.
    cloud.configure({"t": f"{UPSERT}, columns: {{zip: INT64, twice: {{expr: 2 * $input.zip}}}}"})
    swap = statement(rf"^MERGE INTO `{cloud.dataset}`.`t` ")
    bigquery.on(swap, fail_job("bytesBilledLimitExceeded", "Query exceeded limit for bytes billed"))
    assert "max_bytes_billed" in migrate(cloud, status=1)["objections"][0]
    assert cloud.table("t")["state"] == "idle"
    migrate(cloud)
    assert rows(cloud) == [(1, 7, 14)]
    assert cloud.another_loader().ports.warehouse.extras(TableRef(cloud.dataset, "t")).protections


@pytest.mark.parametrize("mode", ["append", "upsert, key: [id]", "scd2, key: [id], snapshot: true"])
def test_with_no_ledger_the_rows_of_an_overwritten_upload_are_only_lost_by_force(shell, mode):
    shell.configure({"t": f"files: '*.csv', mode: {mode}, resent: add, keep_for: 0s"})
    for text in ("id,v\n1,1\n", "id,v\n1,2\n"):
        shell.drop("latest.csv", text)
        shell.run()
    assert "gone: gs://landing/latest.csv" in shell("migrate", "shop.t", "--yes", status=1).out


def test_only_the_newest_snapshot_is_needed_and_an_undo_knows_that_the_one_before_is_gone(shell):
    shell.configure({"t": "files: '*.csv', mode: replace"})
    old, new = shell.drop("1.csv", "id\n1\n"), shell.drop("2.csv", "id\n2\n")
    shell.run()
    (shell.root / old).unlink()
    shell.configure({"t": "files: '*.csv', mode: replace, columns: {id: STRING}"})
    migrate(shell)
    assert f"gone: gs://{old}" in shell("undo", new, "--yes", status=1).out
    assert rows(shell) == [("2",)]


def test_a_row_that_is_still_bad_afterwards_is_still_shown(shell):
    table = "files: '*.csv', mode: append, max_bad_rows: 2, columns: {id: %s}"
    shell.configure({"t": table % "INT64"})
    file = shell.drop("1.csv", "id\n1\n2.5\nx\n")
    shell.run()
    shell.configure({"t": table % "NUMERIC"})
    migrate(shell)
    assert (len(rows(shell)), [it["value"] for it in shell.story(file)["first_bad_rows"]]) == (2, ["x"])


def test_a_history_gains_surrogate_keys(shell):
    shell.configure({"t": "files: '*.csv', mode: scd2, key: [id]"})
    shell.drop("1.csv", "id\n1\n2\n")
    shell.run()
    shell.configure({"t": "files: '*.csv', mode: scd2, key: [id], history: {surrogate_key: sk}"})
    migrate(shell)
    assert shell.rows("SELECT COUNT(DISTINCT sk) FROM DS.t") == [(2,)]


def test_a_column_that_its_default_filled_keeps_its_values(shell):
    shell.configure({"t": f"{UPSERT}, columns: {{id: INT64}}"})
    shell("query", "CREATE TABLE shop.t (id INT64, seen STRING DEFAULT GENERATE_UUID())")
    shell.drop("1.csv", "id\n1\n")
    shell.run()
    before = rows(shell)
    migrate(shell)
    assert rows(shell) == before
    shell("verify")


def test_generated_columns_that_a_later_load_added_are_filled_for_the_earlier_rows(shell):
    history = "files: '*.csv', mode: scd2, key: [id]"
    shell.configure({"t": history})
    shell.drop("1.csv", "id\n1\n")
    shell.run()
    generated = "history: {surrogate_key: sk, overwrite: [at]}, columns: {at: {expr: CURRENT_TIMESTAMP()}}"
    shell.configure({"t": f"{history}, {generated}"})
    migrate(shell, "--from-now")
    shell.drop("2.csv", "id\n2\n")
    shell.run()
    key = shell.rows("SELECT sk FROM shop.t WHERE id = 2")
    migrate(shell)
    assert shell.rows("SELECT COUNT(sk), COUNT(`at`) FROM shop.t") == [(2, 2)]
    assert shell.rows("SELECT sk FROM shop.t WHERE id = 2") == key
