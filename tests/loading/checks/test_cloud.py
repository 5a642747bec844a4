"""Through Google's clients and its analyzer."""

from loader.model.values import Counts, Field, TableRef, TableSpec
from tests.loading.checks.test_references import owned
from tests.loading.checks.test_result import NO_DEBT
from tests.support import fault_proxy as faults
from tests.support.analyzer import analyze_queries
from tests.support.clock import FakeClock
from tests.support.project import Project

EVERY_KIND = {
    "positive": {"row": "$input.n != 0", "on_fail": "set_aside"},
    "some": {"delivery": "SUM($input.n) < 100"},
    "once": {"unique": ["id", "n"]},
    "no_debt": {"result": NO_DEBT},
}


def test_a_transaction_counts_once_whatever_its_job_says(tmp_path, emulators, bigquery):
    dataset = emulators.new_dataset()
    checks = EVERY_KIND | {"owned": {"references": {"columns": "id", "table": f"{dataset}.owners"}}}
    config = f"tables:\n  {dataset}.items: {{files: '*.csv', mode: append, checks: {checks}}}\n"
    project = Project(tmp_path, config, emulators, clock=FakeClock())
    for name in ("items", "owners"):
        project.warehouse.create_table(
            TableSpec(TableRef(dataset, name), (Field("id", "INT64"), Field("n", "INT64")))
        )
    project.rows(f"INSERT INTO {dataset}.owners (id) VALUES (1)")
    error = {"reason": "backendError", "message": "Error encountered during execution."}
    is_script = faults.statement("^BEGIN TRANSACTION")
    bigquery.on(is_script, faults.lose_reply)
    bigquery.on(
        faults.endpoint("GET", r"/jobs/loader_\w+_write_0$"),
        faults.edit_reply(lambda job: job | {"status": {"state": "DONE", "errorResult": error}}),
    )
    project.drop("a.csv", "id,n\n1,5\n1,0\n")
    project.drop("b.csv", "id,n\n1,-7\n")
    loaded, held = project.run()
    assert (loaded.state, loaded.counts, loaded.bad_rows) == ("loaded", Counts(inserted=1), 1)
    assert held.code == "check_failed"
    assert '{"id":1,"balance":-2}' in held.reason
    assert len({faults.job_id(request) for request in bigquery.seen(is_script)}) == 2
    assert project.rows(f"SELECT id, n FROM {dataset}.items") == [(1, 5)]


def test_googles_analyzer_accepts_the_statements(shop, monkeypatch):
    project = shop(EVERY_KIND | owned())
    project.drop("owners/one.csv", "id\n1\n")
    project.run()
    analyzed = analyze_queries(monkeypatch)
    found = project.load(a="", b="id,n,owner\n1,5,1\n1,0,1\n")
    project.load(c="")
    assert (found["a"].state, found["b"].state) == ("held", "loaded")
    assert all(any(word in it for it in analyzed) for word in ("_loader_fails", "NOT IN", "ERROR("))
