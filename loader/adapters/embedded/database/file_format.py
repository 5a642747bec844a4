"""Opens the DuckDB file: creates it, refuses a foreign or damaged one, upgrades it and rewrites it."""

import shutil
from datetime import UTC, datetime
from pathlib import Path

from loader.adapters.embedded.database.catalog import DatabaseCatalog
from loader.adapters.embedded.database.engine import Engine
from loader.adapters.embedded.database.failures import damaged
from loader.adapters.embedded.database.jobs import remove_stored_values
from loader.adapters.embedded.disk import disk_errors, sync
from loader.adapters.embedded.translation.quoting import DATABASE, LOADER_SCHEMA, text
from loader.model.errors import ConfigError, ServiceError

FORMAT = 1

_TABLES = f"""
    CREATE SCHEMA {LOADER_SCHEMA};
    CREATE TABLE {LOADER_SCHEMA}.format AS SELECT {FORMAT} AS version;
    CREATE TABLE {LOADER_SCHEMA}.tables (name VARCHAR NOT NULL, entry VARCHAR NOT NULL);
    CREATE TABLE {LOADER_SCHEMA}.jobs (id VARCHAR PRIMARY KEY, outcome VARCHAR NOT NULL, result BLOB);
"""
# Only earlier releases fill `result`, and leave `changed` out of a table's entry.
_NEEDS_UPGRADE = f"""
    SELECT 1 FROM {LOADER_SCHEMA}.jobs WHERE result IS NOT NULL
    UNION ALL SELECT 1 FROM {LOADER_SCHEMA}.tables WHERE NOT contains(entry, '"changed":') LIMIT 1
"""
_BYTES_IN_USE = f"""
    SELECT used_blocks * block_size FROM pragma_database_size() WHERE database_name = '{DATABASE.strip('"')}'
"""


def attach(engine: Engine, path: Path) -> None:
    """Attaches the warehouse's file to the engine. It makes a missing file, and upgrades an old one."""
    if path.exists():
        _check_file(engine, path)
    else:
        _create(engine, path)
    written = max(it.stat().st_mtime for it in (path, Path(f"{path}.wal")) if it.exists())
    engine.attach(path)
    if engine.execute(_NEEDS_UPGRADE):
        _upgrade(engine, datetime.fromtimestamp(written, UTC))


def rewrite(engine: Engine, path: Path) -> None:
    """Puts a copy in the attached file's place, as DuckDB leaves the bytes of deleted rows where they are."""
    path = path.resolve()
    draft = Path(f"{path}.new")
    engine.broken = True  # After a failure, the next call opens the file afresh.
    with disk_errors(path):
        _remove(draft)
        try:
            engine.execute(f"CHECKPOINT {DATABASE}; ATTACH {text(str(draft))} AS draft (TYPE duckdb)")
            shutil.copymode(path, draft)
            engine.execute(f"COPY FROM DATABASE {DATABASE} TO draft; CHECKPOINT draft; DETACH draft")
            engine.detach()
            draft.replace(path)
        finally:
            _remove(draft)
        sync([path.parent])
    engine.attach(path)
    engine.broken = False


def _remove(path: Path) -> None:
    for file in (path, Path(f"{path}.wal")):
        file.unlink(missing_ok=True)


def _upgrade(engine: Engine, written: datetime) -> None:
    """Removes the values that an earlier release stored, and dates each table's last change as `written`.

    The format's number stays, so that release can still open the file if this was only a `loader plan`.
    """
    catalog = DatabaseCatalog(engine, None, lambda: written)
    try:
        engine.execute("BEGIN")
        remove_stored_values(engine)
        for ref in [entry.spec.ref for entry in catalog.entries().values() if entry.changed is None]:
            catalog.note_change(ref)
        engine.execute("COMMIT")
    except BaseException:
        engine.roll_back()
        raise


def _create(engine: Engine, path: Path) -> None:
    """Builds the file under another name first, as DuckDB cannot open a half-created file."""
    draft = Path(f"{path}.new")
    _remove(draft)
    Path(f"{path}.wal").unlink(missing_ok=True)
    engine.attach(draft)
    engine.execute(f"BEGIN; {_TABLES} COMMIT; CHECKPOINT {DATABASE}")
    engine.detach()
    draft.rename(path)
    sync([path.parent])


def _check_file(engine: Engine, path: Path) -> None:
    """Refuses a foreign, newer or shortened file. It only reads: opening for writing may change a file."""
    try:
        engine.attach(path, read_only=True)
        [(version,)] = engine.execute(f"SELECT version FROM {LOADER_SCHEMA}.format")
        [(needed,)] = engine.execute(_BYTES_IN_USE)
    except ServiceError as error:
        if "version number" in str(error) or "newer version" in str(error):
            raise ConfigError(f"{path} was written by a newer DuckDB. Upgrade the loader. {error}") from None
        if error.failure.reason == "invalidQuery":
            raise ConfigError(f"{path} is not a warehouse of the loader's. Use another --state.") from None
        raise
    engine.detach()
    # DuckDB notices a missing block only when it reads that block, and would write to the file until then.
    if (size := path.stat().st_size) < needed:
        raise damaged(path, f"It has been cut short: it has {size:,} bytes and needs at least {needed:,}")
    if version > FORMAT:
        raise ConfigError(
            f"{path} has format {version}, and this release reads up to format {FORMAT}. "
            "Nothing was changed. Upgrade the loader."
        )
