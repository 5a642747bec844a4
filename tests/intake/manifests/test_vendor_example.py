"""Plays examples/vendor/README.md, embedded and through the real clients."""

import pytest

from tests.support.repository import REPOSITORY

EXAMPLE = REPOSITORY / "examples/vendor"
NIGHTS = "SELECT DIV({0}, 100) AS night, COUNT(*) AS n FROM DS.{1} GROUP BY 1 ORDER BY 1"


@pytest.fixture(params=["shell", pytest.param("cloud", marks=pytest.mark.full_size)])
def vendor(request):
    shell = request.getfixturevalue(request.param)
    shell.configure({})  # for the lines that name the emulators' project
    config = shell.root / "loader.yaml"
    own = (EXAMPLE / "loader.yaml").read_text().replace("vendor.", f"{shell.dataset}.")
    config.write_text(own + config.read_text().removeprefix("tables:\n"))
    return shell


def send(shell, folder):
    for path in sorted((EXAMPLE / folder).rglob("*.csv")):
        shell.drop(path.relative_to(EXAMPLE / folder).as_posix(), path.read_bytes())


def stopped(report):
    return {
        (it["table"].split(".")[1], it["file"].split("/")[-2][-2:]): (it["state"], it["code"])
        for it in report["files"]
    }


def orders_by_night(shell):
    orders = shell.rows(NIGHTS.format("id", "orders"))
    assert shell.rows(NIGHTS.format("order_id", "lines")) == orders
    return dict(orders)


def test_a_short_night_a_missing_night_an_orphan_order_and_a_cut_off_file(vendor):
    send(vendor, "landing")
    vendor.run()
    vendor("status", "--strict")

    send(vendor, "troubles")
    vendor.run(status=1)
    report = vendor("status", "--strict", "--json", status=1).json
    held, cut_off = ("held", "check_failed"), ("rejected", "manifest_mismatch")
    assert stopped(report) == {
        **{("orders", night): held for night in ("04", "06")},
        **{(table, night): ("held", "group") for table in ("customers", "lines") for night in ("04", "06")},
        **{(table, "07"): cut_off for table in ("customers", "orders", "lines")},
    }
    short, orphan, _ = (it["reason"] for it in report["files"] if it["table"].endswith("orders"))
    assert "usual" in short
    assert "customer" in orphan
    assert orders_by_night(vendor) == {1: 5, 2: 6, 3: 5}

    send(vendor, "correction")
    vendor.run()
    assert orders_by_night(vendor) == {1: 5, 2: 6, 3: 5, 6: 5, 7: 5}

    vendor("retry", "DS.orders", "--force")
    assert orders_by_night(vendor) == {1: 5, 2: 6, 3: 5, 4: 1, 6: 5, 7: 5}
    report = vendor("status", "--strict", "--json", status=1).json
    assert report["files"] == []
    assert [(it["missing"], it["overdue"]) for it in report["tables"]] == [(["2025-03-05"], False)] * 3
