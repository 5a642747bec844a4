import compileall
import gc
import os
import signal
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
import typer.main

from loader.adapters.embedded.database import engine
from loader.adapters.embedded.warehouse import DuckWarehouse
from loader.reports.history.writer import HistoryWriter
from tests.support import install_emulators
from tests.support.emulators import running_emulators
from tests.support.fault_proxy import proxied
from tests.support.frames import make_room_in
from tests.support.project import FIRST_DROP
from tests.support.repository import FULL_SIZE, REPOSITORY, lacking

# Google's clients would otherwise look for a metadata server.
os.environ["NO_GCE_CHECK"] = "True"
# A background job ignores Ctrl-C, and so would the commands that tests start and interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
# As the command does. With so many modules loaded, each full collection is slow.
gc.set_threshold(100_000, 20, 20)
make_room_in(pytest.Function.runtest)
# Typer would build the parsers of all commands again for each command that a test types.
typer.main.get_command = cache(typer.main.get_command)
# With a few rows, handing work to a thread takes longer than doing it. No test cuts the power, so none needs
# to wait for the disk. The processes that tests start run as a user's do.
engine._CONFIG |= {"threads": 1, "fsync_mode": "NONE"}
os.fsync = lambda descriptor: None


def pytest_configure(config):
    """Under PYTHONDONTWRITEBYTECODE, every process that a test starts would compile the loader again."""
    compileall.compile_dir(REPOSITORY / "loader", quiet=2)
    config.addinivalue_line("markers", "real_table_times: tables keep the times at which they were changed")
    config.addinivalue_line("markers", "full_size: a long test, which runs only with LOADER_TEST_FULL_SIZE=1")
    config.addinivalue_line("markers", "analyzed(always): if false, its SQL is analyzed only at full size")


def pytest_collection_modifyitems(config, items):
    """An idle worker takes tests from the end of another's queue. So those that share Terraform's plan go
    first, or both workers might make it, and the quick tests of readers go last, so that both end together.
    """
    if not FULL_SIZE:
        config.hook.pytest_deselected(items=[it for it in items if it.get_closest_marker("full_size")])
        items[:] = [it for it in items if not it.get_closest_marker("full_size")]
    places = {"deployment": -1, "reading": 1}
    items.sort(key=lambda item: places.get(item.nodeid.removeprefix("tests/").partition("/")[0], 0))


def pytest_collection_finish():
    """What has been imported and collected lasts to the end, so the garbage collector can pass it over."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def private_state(tmp_path_factory):
    """Keeps what the loader stores for this machine out of the home folder."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("private"))


@pytest.fixture(autouse=True)
def tables_predate_drops(request, monkeypatch):
    """Tests date their files from `FIRST_DROP` on, so a table that a test fills by hand is dated back too."""

    def table(warehouse, ref, describe=DuckWarehouse.table):
        info = describe(warehouse, ref)
        return replace(info, filled=min(info.filled, FIRST_DROP)) if info and info.filled else info

    if not request.node.get_closest_marker("real_table_times"):
        monkeypatch.setattr(DuckWarehouse, "table", table)


@pytest.fixture
def without_history(monkeypatch):
    """Spares each command the copying of its receipts. It is for tests that never look at the history."""
    monkeypatch.setattr(HistoryWriter, "catch_up", lambda writer: [])


@pytest.fixture(scope="session")
def public_data():
    """A folder of other projects' test files, which are not part of this repository."""
    folder = os.environ.get("LOADER_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        lacking("LOADER_TEST_DATA does not name a folder of public test files")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def emulators(tmp_path_factory):
    """Google's services on loopback. From its first use on, the environment points the adapters at them."""
    if not install_emulators.is_installed():
        lacking("THE EMULATORS ARE NOT INSTALLED: run `make emulators`")
    with (
        running_emulators(tmp_path_factory.mktemp("emulators")) as running,
        pytest.MonkeyPatch.context() as patch,
    ):
        for name, value in running.environ.items():
            patch.setenv(name, value)
        yield running


@pytest.fixture(autouse=True)
def tidy_emulator(request):
    """A table left in the BigQuery emulator slows all later tests. Only the hosted function's must last."""
    yield
    if "hosted" in request.fixturenames:
        request.getfixturevalue("emulators").keep_tables()
    elif "emulators" in request.fixturenames:
        request.getfixturevalue("emulators").drop_new_tables()


@pytest.fixture
def storage(emulators, monkeypatch):
    """The proxy through which the adapters reach Cloud Storage."""
    yield from proxied(monkeypatch, "STORAGE_EMULATOR_HOST", emulators.storage_url)


@pytest.fixture
def bigquery(emulators, monkeypatch):
    """The proxy through which the adapters reach BigQuery."""
    yield from proxied(monkeypatch, "BIGQUERY_EMULATOR_HOST", emulators.bigquery_url)
