"""A setting that is accepted takes effect, or the loader says why it did not."""

import pytest


@pytest.mark.parametrize(
    ("read", "content", "unused"),
    [
        ("skip_footer: 1, nulls: [NA]", '{"id": 1}\n', ["skip_footer"]),
        ("names: [id]", '{"id": 1}\n', ["names"]),
        ("root: items, sheet: one, delimiter: ','", "id,v\n1,a\n", ["root", "sheet"]),
        ("skip_footer: 0, check_rows: true", '{"id": 1}\n', []),
    ],
)
def test_each_file_names_the_read_settings_that_its_format_does_not_take(shell, read, content, unused):
    shell.configure({"t": f"files: '*', mode: append, columns: {{id: INT64, v: STRING}}, read: {{{read}}}"})
    shell.drop("a", content)
    shell.drop("b", content.replace("1", "2"))
    named = [[remark.split("`")[1] for remark in it["remarks"]] for it in shell.run()["files"]]
    assert named == [[f"read.{name}" for name in unused]] * 2


@pytest.mark.parametrize("mode", ["append", "upsert, key: id"])
def test_a_required_column_may_not_be_absent_though_the_table_would_take_a_null(shell, mode):
    shell.configure({"t": f"files: '*', mode: {mode}, columns: {{v: {{required: true}}}}"})
    shell("query", "CREATE TABLE shop.t (id INT64, v STRING)")
    shell.drop("a.csv", "id\n1\n")
    assert [it["code"] for it in shell.run(status=1)["files"]] == ["missing_column"]


@pytest.mark.parametrize(("written", "most"), [("", 4), ("2", 2)])
def test_the_environment_limits_how_many_batches_are_read_at_once(shell, monkeypatch, written, most):
    shell.configure({"t": "files: '*', mode: append"})
    monkeypatch.setenv("LOADER_MAX_DRAINS", written)
    slots = shell.another_loader().reading_slots
    assert sum(slots.acquire(blocking=False) for _ in range(10)) == most
