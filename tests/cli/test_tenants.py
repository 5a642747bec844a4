"""One entry of the config, and a dataset for each tenant."""

import pytest

pytestmark = pytest.mark.usefixtures("without_history")

CONFIG = 'tables:\n  "{tenant}.orders": {files: "{tenant}/*.csv", mode: upsert, key: [id]SETTINGS}\n'
OTHER = '  own.notes: {files: "*.txt", mode: append}\n'


@pytest.fixture
def tenants(shell):
    (shell.root / "loader.yaml").write_text(CONFIG.replace("SETTINGS", "") + OTHER)
    shell.drop("big-co/1.csv", "id,code\n1,7\n")
    shell.drop("acme/1.csv", "id,code\n1,8\n")
    shell.run()
    return shell


def test_a_dash_becomes_an_underscore_and_two_tenants_never_share_a_table_unasked(tenants):
    assert tenants.rows("SELECT code FROM big_co.orders") == [(7,)]
    other = tenants.drop("big_co/2.csv", "id,code\n1,9\n")
    tenants.run(status=1)
    assert tenants.story(other)["code"] == "shared_dataset"
    assert tenants.rows("SELECT code FROM big_co.orders") == [(7,)]

    tenants("retry", other, "--force")
    tenants.drop("big_co/3.csv", "id,code\n2,2\n")
    tenants.drop("big-co/4.csv", "id,code\n3,3\n")
    tenants.run()
    assert sorted(tenants.rows("SELECT code FROM big_co.orders")) == [(2,), (3,), (9,)]


@pytest.mark.parametrize("pattern", ["*.orders", "{tenant}.orders"])
@pytest.mark.parametrize("command", ["status", "verify"])
def test_status_and_verify_take_a_pattern(tenants, command, pattern):
    tables = tenants(command, pattern, "--json").json["tables"]
    assert [it["table"] for it in tables] == ["acme.orders", "big_co.orders"]


def test_migrate_takes_a_pattern(tenants):
    (tenants.root / "loader.yaml").write_text(CONFIG.replace("SETTINGS", ", columns: {code: STRING}") + OTHER)
    tenants("migrate", "b*.orders", "--yes")
    assert [tenants.rows(f"SELECT code FROM {it}.orders") for it in ("acme", "big_co")] == [[(8,)], [("7",)]]
    assert "is not a table" in tenants("migrate", "z*.orders", "--yes", status=2).err
