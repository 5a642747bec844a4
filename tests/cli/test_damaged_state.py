"""A damaged state object stops its own table and no other, and each remedy in the message works."""

import re
from datetime import timedelta

import pytest

from loader.loading.steps.load import Stager
from loader.loading.steps.read import Reader

pytestmark = pytest.mark.usefixtures("without_history")

TABLES = {name: f"files: '{name}/*', mode: append" for name in ("hurt", "well")}


class Crash(BaseException):
    pass


def ids(shell, table):
    return [row[0] for row in shell.rows(f"SELECT id FROM shop.{table} ORDER BY id")]


def crash(*given, **named):
    raise Crash


@pytest.mark.parametrize(("content", "remedy"), [(b"", "rebuild"), (b'{"format":1,"data":[]}', "restore")])
@pytest.mark.parametrize(
    "kind", ["tables/shop.hurt/*", "receipts/shop.hurt/*/*/*", "inbox/shop.hurt/*", "batches/shop.hurt/*/*"]
)
def test_only_its_table_stops_until_the_remedy(shell, monkeypatch, kind, content, remedy):
    shell.configure(TABLES)
    first = shell.drop("hurt/1.csv", "id\n1\n")
    shell.run()
    shell.drop("hurt/2.csv", "id\n2\n")
    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(*((Stager, "load") if kind.startswith("batches") else (Reader, "read")), crash)
        patch.setattr("loader.state.storage.head_writer.LEASE", timedelta(0))
        shell.run()
    [path] = (shell.root / ".loader").glob(kind)
    whole = path.read_bytes()
    path.write_bytes(content)
    shell.drop("well/1.csv", "id\n1\n")

    report = {it["table"]: it for it in shell.run(status=1)["tables"]}
    assert (report["shop.hurt"]["state"], ids(shell, "well")) == ("held", [1])
    assert str(path) in report["shop.hurt"]["reason"]
    hurt = shell.table("hurt")
    assert (hurt["state"], hurt["code"], shell.table("well")["state"]) == ("held", "state_damaged", "idle")
    assert shell.story(first)["state"] in ("waiting", "loaded")

    if remedy == "rebuild":
        shell.paste(re.search("`(.*)`", hurt["reason"])[1].replace("SOURCE", "landing --yes"))
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(whole)
        shell("retry", "shop.hurt")
    shell.run()
    assert (ids(shell, "hurt"), shell.table("hurt")["state"]) == ([1, 2], "idle")


@pytest.mark.parametrize("kind", ["loader.json", "folders/*"])
def test_an_object_of_no_table_can_be_deleted(shell, kind):
    shell.configure(TABLES)
    file = shell.drop("well/1.csv", "id\n1\n")
    shell.run()
    [path] = (shell.root / ".loader").glob(kind)
    path.write_bytes(b"")
    assert f"{path} is damaged, or is not the loader's. Delete it" in shell("status", file, status=2).err
    path.unlink()
    assert shell.run()["seen_before"] == 1
