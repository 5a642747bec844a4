"""Works out which data from around a row the table's SQL reads, so that the reader can supply just that.

Such "related inputs" appear in `$input` but are not stored. With `read.unnest` they are `_parent`, the object
that holds the list, and `_index`. With `read.records` they are the other kinds of line, such as a header
line.
"""

from collections.abc import Iterator

from loader.config.draft import DraftSettings
from loader.config.settings.read import INDEX, PARENT
from loader.config.settings.tables import TableSettings
from loader.model.columns.names import match_key
from loader.model.sql.references import input_columns, input_paths, names

InputPath = tuple[str, ...]


def related_keys(settings: TableSettings) -> set[str]:
    return {match_key(name) for pattern in settings.files for name in pattern.read.related_inputs}


def related_paths(settings: TableSettings) -> tuple[InputPath, ...]:
    """Returns the path of each part of a related input that the SQL reads, such as ("_parent", "id")."""
    if not (keys := related_keys(settings)):
        return ()
    paths = [path for text in settings.sql_texts for path in input_paths(text)]
    # A `sql` statement may read through an alias of its own, so any input that it names is supplied whole.
    paths += [(name,) for name in names(settings.sql or "")]
    paths += [(INDEX,)] if removes_children(settings) else []
    return tuple(dict.fromkeys(path for path in paths if match_key(path[0]) in keys))


def reads_only_parent(expression: str) -> bool:
    return set(map(match_key, input_columns(expression) or ())) == {PARENT}


def removes_children(settings: TableSettings) -> bool:
    """True if a document with an empty list must delete the rows that its list gave before.

    That is so if the table's `identity` comes wholly from the parent, as an order's id does for its lines.
    """
    if not (settings.identity and all(pattern.read.unnest for pattern in settings.files)):
        return False
    identity = settings.identity
    if isinstance(identity, str):
        from loader.model.sql.parsing import identity_columns  # sqlglot is slow to import.

        identity = tuple(identity_columns(identity))
    from_parent = {match_key(it.name) for it in settings.columns if it.expr and reads_only_parent(it.expr)}
    from_file = set(map(match_key, identity)) - set(map(match_key, settings.path_columns))
    return bool(from_file) and from_file <= from_parent


def check_related_inputs(table: DraftSettings[TableSettings]) -> None:
    for message in dict.fromkeys(_problems(table.settings)):
        table.fault("read", message)


def _problems(settings: TableSettings) -> Iterator[str]:
    kinds = [kind for pattern in settings.files for kind in pattern.read.related_kinds]
    for name, *inside in (path for text in settings.sql_texts for path in input_paths(text)):
        fields = [field for it in kinds if match_key(it.name) == match_key(name) for field in it.field_names]
        if fields and inside and match_key(inside[0]) not in map(match_key, fields):
            known = ", ".join(dict.fromkeys(fields))
            yield f"$input.{name}.{inside[0]} is not a field of the kind {name}, which has {known}"
