"""Wraps a DuckDB connection: its settings, its macros, Ctrl-C, and the translation of its errors.

The instance itself is in memory. The warehouse's file is attached to it only while this process has its turn,
as `turns.py` describes, and the instance is then kept for the next turn.
"""

import os
import re
import signal
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import duckdb

from loader.adapters.embedded import translation
from loader.adapters.embedded.database.failures import damaged, service_error, shows_damage
from loader.adapters.embedded.database.memory import memory_settings
from loader.adapters.embedded.translation.quoting import DATABASE, text
from loader.model.errors import LoaderError, ServiceError

_CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "enable_external_file_cache": False,
    "ieee_floating_point_ops": False,  # BigQuery fails on a division by zero.
    "preserve_insertion_order": False,
    # These threads wait for remote files. Each would take 72 MiB of what `ulimit -v` allows.
    "async_threads": 0,
    # A large change goes straight to the file, and not through the write-ahead log first.
    "checkpoint_threshold": "1MB",
    "write_buffer_row_group_count": 1,
}
_ROW_GROUP_ROWS = 32_768
"""Each thread compresses the row groups that it fills. One thread compresses the rest, at the commit.

With DuckDB's usual 122,880 rows, most batches would fill no group.
"""
# Starting an instance takes many times longer than attaching a file to one.
_spare: dict[int, "Engine"] = {}  # The key is the process id, as an instance's threads do not cross a fork.
_starting: list[threading.Thread] = []
_MACRO_NAME = re.compile(r"bq_[a-z0-9_]+(?=\()")


class Engine:
    """An instance of DuckDB. Once it is `broken`, as by a disk error or Ctrl-C, it is not used again."""

    def __init__(self) -> None:
        self._connection = duckdb.connect(config=_CONFIG)
        self._attached: Path | None = None
        self._macros: set[str] = set()
        self._settings: dict[str, str] = {}
        self.broken = False
        self.execute(
            "SET TimeZone = 'UTC'; SET Calendar = 'gregorian'; SET enable_progress_bar = false;"
            # Compressing text takes a third of a large MERGE's time, to make the file a third smaller.
            # DuckDB ignores this setting if it is given to connect().
            "SET disabled_compression_methods = 'fsst,dict_fsst,zstd';"
            "CREATE TEMP SEQUENCE inserted; CREATE TEMP SEQUENCE updated"
        )
        [(default_limit,)] = self.execute("SELECT parse_formatted_bytes(current_setting('memory_limit'))")
        self.execute(memory_settings(default_limit))

    @classmethod
    def start_spare(cls) -> None:
        """Starts an instance in the background, for `for_file` to take later.

        That overlaps with other work, as DuckDB starts outside the interpreter's lock.
        """

        def start() -> None:
            with suppress(Exception):  # `for_file` then meets the fault again, and reports it.
                cls().release()

        if os.getpid() not in _spare:
            (thread := threading.Thread(target=start, name="warehouse-start")).start()
            _starting.append(thread)

    @classmethod
    def for_file(cls, path: Path) -> "Engine":
        """Returns an instance that spills beside `path`, with nothing attached."""
        for thread in _starting:
            thread.join()
        setting = f"SET temp_directory = {text(f'{path}.tmp')}"
        with suppress(KeyError, ServiceError):  # No spare, or its spill folder is already in use.
            spare = _spare.pop(os.getpid())
            spare.execute(setting)
            return spare
        engine = cls()
        engine.execute(setting)
        return engine

    def attach(self, path: Path, *, read_only: bool = False) -> None:
        self._attached = path
        options = "READ_ONLY" if read_only else f"ROW_GROUP_SIZE {_ROW_GROUP_ROWS}"
        self.execute(f"ATTACH {text(str(path))} AS {DATABASE} (TYPE duckdb, {options})")

    def detach(self) -> None:
        self.execute(f"DETACH DATABASE IF EXISTS {DATABASE}")

    def release(self) -> None:
        """Lets go of the file, and keeps the instance as this process's spare unless it is broken."""
        # What was committed is in the write-ahead log, even if there is no room for a checkpoint.
        with suppress(LoaderError):
            self.detach()
        if self.broken or _spare.setdefault(os.getpid(), self) is not self:
            self._connection.close()

    def execute(self, sql: str) -> list[tuple[Any, ...]]:
        self._define_macros(sql)
        with self._calling_duckdb():
            return self._connection.execute(sql).fetchall()

    def use(self, **settings: str) -> None:
        """Changes DuckDB's settings, and skips those that already have the value."""
        for setting, value in settings.items():
            if self._settings.get(setting, "") != value:
                self.execute(f"SET {setting} = {text(value)}")
                self._settings[setting] = value

    def select(self, sql: str) -> tuple[list[tuple[str, Any]], Any]:
        """Returns the name and DuckDB type of each column, and the rows as an Arrow table."""
        self._define_macros(sql)
        # DuckDB advises `sql()`, which saves a copy of the result but plans the query twice.
        with self._calling_duckdb(), warnings.catch_warnings(action="ignore", category=UserWarning):
            result = self._connection.execute(sql)
            return [(name, kind) for name, kind, *_ in result.description], result.to_arrow_table()

    def insert_arrow(self, table_name: str, rows: Any) -> None:
        with self._calling_duckdb():
            self._connection.register("arrow_rows", rows)
            self._connection.execute(f"INSERT INTO {table_name} BY NAME FROM arrow_rows")
            self._connection.unregister("arrow_rows")

    def roll_back(self) -> None:
        # A rollback also removes the macros that were defined in the transaction.
        self._macros.clear()
        try:
            self.execute("ROLLBACK")
            self.use(disabled_optimizers="")
        except LoaderError:
            self.broken = True

    def _define_macros(self, sql: str) -> None:
        """Defines each `bq_` macro that the SQL calls, as defining them all would slow every start."""
        for name in set(_MACRO_NAME.findall(sql)) & _macro_definitions().keys():
            if name not in self._macros:
                self._macros.add(name)
                self.execute(f"CREATE OR REPLACE TEMP MACRO {name}{_macro_definitions()[name]}")

    @contextmanager
    def _calling_duckdb(self) -> Iterator[None]:
        """Lets Ctrl-C cancel the call, and turns DuckDB's errors into the loader's."""
        try:
            with _interruptible(self._cancel):
                yield
        except duckdb.Error as error:
            if self._attached and shows_damage(error, self._attached):
                self.broken = True
                raise damaged(self._attached, f"DuckDB says: {error}") from error
            translated = service_error(error)
            self.broken |= translated.failure.reason in ("backendError", "internalError", "accessDenied")
            raise translated from error

    def _cancel(self) -> None:
        self.broken = True
        self._connection.interrupt()


@contextmanager
def _interruptible(cancel: Callable[[], None]) -> Iterator[None]:
    """Inside the block, Ctrl-C only calls `cancel`. Its usual handler runs once the block has ended.

    Left to itself, DuckDB swallows the KeyboardInterrupt, may run the statement to its end, and then raises a
    RuntimeError that looks like a bug.
    """
    usual = signal.getsignal(signal.SIGINT)
    if not callable(usual) or threading.current_thread() is not threading.main_thread():
        yield
        return
    pressed = False

    def note_and_cancel(*_: object) -> None:
        nonlocal pressed
        pressed = True
        cancel()

    try:
        signal.signal(signal.SIGINT, note_and_cancel)
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
        if pressed:
            signal.raise_signal(signal.SIGINT)


@cache
def _macro_definitions() -> dict[str, str]:
    """Returns each macro's parameters and body, by its name."""
    source = "".join(
        files(translation).joinpath(it).read_text("utf-8") for it in ("macros.sql", "functions.sql")
    )
    return dict(re.findall(r"^CREATE MACRO (\w+)(.*?);$", source, re.MULTILINE | re.DOTALL))
