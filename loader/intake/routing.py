"""Finds the tables whose `files` patterns match an object's name, and what the name says about its rows.

With the pattern "{region}/{day}.csv", a name can give the delivery's date, the value of a column, and even a
part of the table's own name. Each match is a `Route`.
"""

import re
from collections.abc import Mapping
from datetime import datetime
from functools import cached_property, lru_cache
from itertools import islice
from typing import Literal
from urllib.parse import unquote

from loader.config.files import Read, Unreadable, beside
from loader.config.schema_file import read_schema_file
from loader.config.settings.faults import shown
from loader.config.settings.read import ReadSettings
from loader.config.settings.sections import FilePattern
from loader.config.settings.tables import TableSettings
from loader.config.settings.top import Config
from loader.model.columns.names import match_key
from loader.model.frozen import frozen
from loader.model.patterns.moments import in_iso
from loader.model.patterns.object_names import Pattern, folders_above, parse_pattern
from loader.model.patterns.table_names import outline, table_name_problem, without_project
from loader.model.patterns.templates import as_of_moment, parse_template
from loader.model.values import SourceFile, TableRef

Role = Literal["file", "marker", "member"]
"""A `file` is a delivery by itself. With `wait_for`, a `marker` such as _SUCCESS delivers its `member`s."""

HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
INVALID_CAPTURE = "invalid_name"
"""Stands in for a capture that cannot be part of a table's name, so that the file's receipt has a home."""

_UPLOAD_FOLDERS = re.compile("(gcloud|/gsutil)/tmp/parallel_composite_uploads/")
_UNFINISHED = (".gstmp", ".tmp", ".part", ".partial", ".filepart", ".crdownload", "._COPYING_")
_MAX_SCHEMA_READINGS = 16
_MAX_KNOWN_ROUTES = 10_000
_table_ref = lru_cache(maxsize=1024)(TableRef.parse)


@frozen
class Route:
    """What one object's name means to one table that wants it."""

    table: TableRef
    settings: TableSettings
    role: Role
    """What the object is to the table. A member is loaded when the marker of its folder arrives."""
    read: ReadSettings
    path_values: Mapping[str, str | None]
    """The value of each path column. A marker has only the values that its own folder gives."""
    as_of: datetime | None
    """The time that the name gives the delivery by the `as_of` setting, or None if it gives none."""
    problem: str | None = None
    """Why the file, which matches, cannot be taken."""
    spelling: str | None = None
    """The table's name as the path spells it, with any dashes, if a capture names the dataset."""

    def predates_table(self, file: SourceFile) -> bool:
        """True if the file was created before the table's `since`.

        It is False for a member of a folder that loads as a whole, as only its marker's time counts.
        """
        is_judged = self.role != "member" or self.settings.adds_parts_singly
        return is_judged and self.settings.since is not None and file.created < self.settings.since


class Router:
    """Matches objects' names to tables. An "entry" here is a key under `tables`, such as `crm.{kind}`."""

    def __init__(self, config: Config, read: Read) -> None:
        """`read` fetches the schema file of a table whose name comes from a path, on first use."""
        self._config = config
        self._read = read
        self._entries = {without_project(name, config.project): own for name, own in config.tables.items()}
        templates = [name for name in self._entries if "{" in name]
        self._templates = sorted(templates, key=lambda name: -len(outline(name).replace("*", "")))
        self._known_routes: dict[str, list[Route]] = {}
        self._with_schema: dict[str, TableSettings] = {}
        # Entries are indexed by their patterns' first folders, so a name meets only those that may match.
        self._under: dict[str, list[tuple[int, str]]] = {}
        for place, (entry, settings) in enumerate(self._entries.items()):
            for files in settings.files:
                pattern = parse_pattern(files.path)
                for folder in (pattern.folder, *_manifest_folders(settings, pattern)):
                    self._under.setdefault(folder, []).append((place, entry))

    @cached_property
    def has_manifests(self) -> bool:
        return any(settings.manifest for settings in self._entries.values())

    def routes(self, object_name: str) -> list[Route]:
        """Returns the object's route to each table that wants it.

        The answer is remembered, as each step of a load asks again. One with a problem is not, as the cause
        may go away, such as a schema file that could not be read.
        """
        if (routes := self._known_routes.get(object_name)) is None:
            routes = self._find_routes(object_name)
            if len(self._known_routes) >= _MAX_KNOWN_ROUTES:
                self._known_routes.clear()
            if not any(route.problem for route in routes):
                self._known_routes[object_name] = routes
        return list(routes)

    def _find_routes(self, object_name: str) -> list[Route]:
        if object_name.endswith(("/", "_$folder$")) or _UPLOAD_FOLDERS.search(f"/{object_name}"):
            return []
        candidates = {found for folder in folders_above(object_name) for found in self._under.get(folder, ())}
        return [route for _, entry in sorted(candidates) if (route := self._route(entry, object_name))]

    def route_to(self, table: TableRef, object_name: str) -> Route | None:
        return next((route for route in self.routes(object_name) if route.table == table), None)

    def settings_of(self, ref: TableRef) -> TableSettings | None:
        """Returns the table's settings, or None if the config has no such table."""
        name = without_project(str(ref), self._config.project)
        entry = self._entry_of(name)
        return self._settings(entry, name)[0] if entry else None

    def group_of(self, table: TableRef) -> list[TableRef]:
        """Returns the tables that commit together with this one, or only the table itself."""
        if (settings := self.settings_of(table)) is None or settings.group is None:
            return [table]
        return [_table_ref(name) for name, it in self._entries.items() if it.group == settings.group]

    def literal_tables(self) -> list[TableRef]:
        """Returns the tables that the config names in full, leaving out names with a {capture}."""
        return [TableRef.parse(name) for name in self._entries if "{" not in name]

    def prefixes(self) -> list[str]:
        """Returns the fewest name prefixes under which every wanted object lies."""
        starts = set()
        for settings in self._entries.values():
            for files in settings.files:
                pattern = parse_pattern(files.path)
                starts.add(pattern.folder if settings.wait_for else pattern.prefix)
                starts.update(
                    f"{folder}{settings.wait_for}" for folder in _manifest_folders(settings, pattern)
                )
        kept: list[str] = []
        for start in sorted(starts):
            if not (kept and start.startswith(kept[-1])):
                kept.append(start)
        return kept

    def _entry_of(self, table: str) -> str | None:
        """Returns the table's own entry in the config, or else the most specific template that matches."""
        if table_name_problem(table):
            return None
        if table in self._entries:
            return table
        return next((name for name in self._templates if any(parse_template(name).readings(table))), None)

    def _route(self, entry: str, object_name: str) -> Route | None:
        found = _matching_pattern(self._entries[entry], object_name)
        if found is None:
            return None
        role, files, pattern, captured = found
        if any(name not in captured for name in parse_template(entry).names):
            return None
        in_dataset = parse_template(TableRef.parse(entry).dataset).names
        named = {
            name: text.replace("-", "_") if name in in_dataset else text for name, text in captured.items()
        }
        table, name_problem = self._table_name(entry, named)
        spelling = parse_template(entry).fill(captured) if in_dataset else None
        if table != entry and not name_problem and self._entry_of(table) != entry:
            return None
        settings, schema_problem = self._settings(entry, table)
        path_values, as_of, problem = {}, None, name_problem or schema_problem
        try:
            values = _capture_values(pattern, captured)
            path_values = _path_values(settings, role, values, object_name)
            as_of = _as_of(settings, pattern, values)
        except ValueError as error:
            problem = str(error)
        return Route(_table_ref(table), settings, role, files.read, path_values, as_of, problem, spelling)

    def _table_name(self, entry: str, captured: Mapping[str, str]) -> tuple[str, str | None]:
        """Fills the captures into the entry. If the name is unusable, returns a stand-in and the reason."""
        template = parse_template(entry)
        if not template.captures:
            return entry, None
        table = template.fill(captured)
        if any("." in captured[name] for name in template.names):
            problem: str | None = "a capture in a table's name cannot hold a dot"
        elif not (problem := table_name_problem(table)):
            if TableRef.parse(table).dataset not in self._config.own_datasets:
                return without_project(table, self._config.project), None
            problem = "that dataset is the loader's own"
        stand_in = template.fill(dict.fromkeys(template.names, INVALID_CAPTURE))
        return stand_in, f"its name makes {entry} the table {shown(table)}, but {problem}. Rename the file"

    def _settings(self, entry: str, table: str) -> tuple[TableSettings, str | None]:
        """Returns the entry's settings with this table's own schema file, or why that cannot be read."""
        settings = self._entries[entry]
        if settings.schema_template is None:
            return settings, None
        if table in self._with_schema:
            return self._with_schema[table], None
        problems = []
        for captures in islice(parse_template(entry).readings(table), _MAX_SCHEMA_READINGS):
            location = beside(self._config.source, parse_template(settings.schema_template).fill(captures))
            try:
                fields = read_schema_file(location, self._read)
            except Unreadable as error:
                problems.append(error.at(location))
                continue
            self._with_schema[table] = settings.model_copy(update={"schema_fields": fields})
            return self._with_schema[table], None
        return settings, f"the schema of {table} cannot be used: {'; '.join(problems)}"


def _matching_pattern(
    settings: TableSettings, name: str
) -> tuple[Role, FilePattern, Pattern, dict[str, str]] | None:
    folder, slash, base = name.rpartition("/")
    for files in settings.files:
        pattern = parse_pattern(files.path)
        if base == settings.wait_for:
            for parent in pattern.marker_folders:
                if (captured := parent.match(folder + slash)) is not None:
                    return "marker", files, pattern, captured
            if folder + slash in _manifest_folders(settings, pattern):
                return "marker", files, pattern, {}
        elif (captured := pattern.match(name)) is not None and not _is_temporary(base, pattern):
            return "member" if settings.wait_for else "file", files, pattern, captured
    return None


def _manifest_folders(settings: TableSettings, pattern: Pattern) -> list[str]:
    """Returns the folders above the pattern's own where a manifest may lie, unless `as_of` forbids it."""
    return folders_above(pattern.folder)[:-1] if settings.manifest and not settings.as_of else []


def _is_temporary(base_name: str, pattern: Pattern) -> bool:
    """True for Excel's lock file, or for an upload in progress unless the pattern asks for just that."""
    unfinished = base_name.endswith(_UNFINISHED) and not pattern.suffix.endswith(_UNFINISHED)
    return unfinished or base_name.startswith("~$")


def _hive_value(text: str) -> str | None:
    try:
        return None if text == HIVE_NULL else unquote(text, errors="strict")
    except UnicodeDecodeError:
        return text


def _capture_values(pattern: Pattern, captured: Mapping[str, str]) -> dict[str, str | None]:
    values: dict[str, str | None] = {}
    for name, text in captured.items():
        if time_format := pattern.captures[name].format:
            try:
                values[name] = in_iso(text, time_format)
            except ValueError as error:
                raise ValueError(f"{{{name}}} is {shown(text)}, but {error}. Rename the file") from None
        else:
            values[name] = _hive_value(text) if name in pattern.hive_captures else text
    return values


def _path_values(
    settings: TableSettings, role: Role, captures: Mapping[str, str | None], object_name: str
) -> dict[str, str | None]:
    if not settings.path_columns:
        return {}
    folders = (folder.partition("=") for folder in object_name.split("/")[:-1])
    known = {match_key(unquote(name)): _hive_value(text) for name, equals, text in folders if equals}
    known |= {match_key(name): value for name, value in captures.items()}
    lacking = [column for column in settings.path_columns if match_key(column) not in known]
    if lacking and role != "marker":
        raise ValueError(
            f"path_columns has {lacking[0]}, but the file is in no folder named {lacking[0]}=..."
        )
    return {column: known[match_key(column)] for column in settings.path_columns if column not in lacking}


def _as_of(settings: TableSettings, pattern: Pattern, captures: Mapping[str, str | None]) -> datetime | None:
    if settings.as_of is None:
        return None
    template = parse_template(settings.as_of)
    if lacking := [name for name in template.names if captures.get(name) is None]:
        raise ValueError(f"as_of needs {{{lacking[0]}}}, for which this path has no value")
    try:
        return as_of_moment(settings.as_of, captures, pattern.captures)
    except ValueError as error:
        raise ValueError(
            f"as_of is {shown(template.fill(captures))}, but {error}. "
            f"Rename the file, or give as_of a format such as {{{template.names[0]}:%d%m%Y}}"
        ) from None
