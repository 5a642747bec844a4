"""Saves the tables that `loader init` drafts, as a new config or into an existing one."""

import os
import shutil
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from loader.app.wiring import SystemClock, read_config
from loader.cli.init.config_text import config_text, tables_text
from loader.cli.init.drafting import TableDraft, draft_tables
from loader.config.editing import with_tables
from loader.config.loading import load_config
from loader.config.options import Options
from loader.config.settings.top import Config
from loader.intake.places import Place
from loader.intake.routing import Router
from loader.model.errors import ConfigError
from loader.model.frozen import frozen
from loader.model.patterns.object_names import Token, Wildcard, parent_folder, parse_pattern
from loader.model.patterns.templates import Capture
from loader.model.ports import Sources
from loader.model.values import TableRef

_SOME_TIME = datetime(2025, 1, 1, tzinfo=UTC)


@frozen
class WrittenConfig:
    drafts: list[TableDraft]
    already_wanted: dict[Place, list[TableRef]]
    """Maps each sample that was left out to the config's tables whose `files` match it."""


def start_config(options: Options, sources: Sources, places: list[Place]) -> WrittenConfig:
    """Writes a new config for the samples, and never over an existing file."""
    path = Path(options.config)
    exists = ConfigError(
        f"{options.config} exists already. Add to it with --add, or give --config another name."
    )
    if os.path.lexists(path):
        raise exists
    drafts = draft_tables(sources, places)
    text = config_text(drafts)
    load_config(options.config, lambda location: text.encode(), {})  # An invalid config is never written.
    try:
        with path.open("x", encoding="utf-8") as out:
            out.write(text)
    except FileExistsError:
        raise exists from None
    except OSError as error:
        raise ConfigError(f"Cannot write {options.config}: {error.strerror}.") from None
    return WrittenConfig(drafts, {})


def extend_config(options: Options, sources: Sources, places: list[Place]) -> WrittenConfig:
    """Adds tables for the samples that no table takes yet. The file changes whole, or not at all."""
    path = Path(options.config)
    try:
        before = path.read_bytes()
    except FileNotFoundError:
        raise ConfigError(f"There is no {path} to add to. Leave out --add to start one.") from None
    config, router = read_config(options, SystemClock(), before)
    for place in places:
        if sources.stat(place.bucket, place.name) is None:
            raise ConfigError(f"There is no file {place}.")
    wanted = {it: [route.table for route in routes] for it in places if (routes := router.routes(it.name))}
    if not (new := [it for it in places if it not in wanted]):
        return WrittenConfig([], wanted)
    table_names = [str(table) for table in router.literal_tables()]
    drafts = draft_tables(sources, new, table_names, set(_example_names(config, router, new)))
    drafts = [_warn_of_clash(it) if router.settings_of(TableRef.parse(it.name)) else it for it in drafts]
    tables = tables_text(drafts)
    after = with_tables(before, tables)
    try:
        _check_edit(config, read_config(options, SystemClock(), after)[0], drafts)
        _replace_file(path, before, after)
    except (ConfigError, OSError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise ConfigError(
            f"{path} is unchanged, as adding to it failed: {cause}\n"
            f"To add the tables by hand, put this under `tables:` and mend what is named above.\n{tables}"
        ) from None
    return WrittenConfig(drafts, wanted)


def _example_names(config: Config, router: Router, samples: list[Place]) -> Iterator[str]:
    """Makes up names of files that the config's tables take, which a new pattern must not match too."""
    folders = {parent_folder(place.name) for place in samples}
    for files in (it for settings in config.tables.values() for it in settings.files):
        name = "".join(map(_example, parse_pattern(files.path).tokens))
        beside_samples = (folder + name.rpartition("/")[2] for folder in folders)
        yield from (it for it in (name, *beside_samples) if router.routes(it))


def _example(token: Token) -> str:
    """Returns some text that this part of a pattern matches."""
    if isinstance(token, Capture):
        return _SOME_TIME.strftime(token.format or "%Y-%m-%d")
    return token if isinstance(token, str) else "" if token is Wildcard.FOLDERS else "1"


def _warn_of_clash(draft: TableDraft) -> TableDraft:
    remark = "A table with captures may get this name too, and would then lose its files. If so, rename this."
    return replace(draft, remarks=(*draft.remarks, remark))


def _check_edit(before: Config, after: Config, drafts: list[TableDraft]) -> None:
    """Checks that only the new tables changed. A YAML alias can make one edit apply in several places."""
    names = {*before.tables, *(draft.name for draft in drafts)}
    if after.tables.keys() != names or any(after.tables[name] != it for name, it in before.tables.items()):
        raise ConfigError(
            "the way in which it is written leaves no place where only the new tables would change"
        )


def _replace_file(path: Path, before: bytes, after: bytes) -> None:
    """Replaces the config's text. A link stays a link, and the file keeps its permissions."""
    path = path.resolve()
    path.open("ab").close()  # Renaming would replace even a file that may not be written.
    with TemporaryDirectory(dir=path.parent, prefix=".") as folder:
        draft = Path(folder, path.name)
        with draft.open("wb") as out:
            out.write(after)
            out.flush()
            os.fsync(out.fileno())
        shutil.copymode(path, draft)
        if path.read_bytes() != before:
            raise ConfigError("something else has changed it meanwhile")
        draft.replace(path)
