"""Builds the schema with which a BigQuery load job reads JSON Lines, for `read.engine: bigquery`.

The loader's own reader matches `Order ID` to the column order_id, but a load job matches a key only as it is
written. So the schema uses the spellings that the first rows of the files show.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from loader.config.settings.tables import TableSettings
from loader.model.columns.names import match_key
from loader.model.columns.staged import staged_field
from loader.model.columns.traits import leaves
from loader.model.columns.types import TIME_TYPES, checked
from loader.model.errors import Rejected
from loader.model.faults import Remedy
from loader.model.values import Field
from loader.model.wording import listed
from loader.planning.schema.inputs import ReadReport

_NAMES_SHOWN = 5


def refusal(cause: str) -> Rejected:
    """Returns the rejection of a file that a load job cannot read."""
    return Rejected("load_job", cause, "Change the file", Remedy("Or", {"read.engine": None}))


class JsonKeys:
    def __init__(
        self, settings: TableSettings, reports: Sequence[ReadReport], *, times_as_text: bool
    ) -> None:
        """`reports` are from reading the first rows of each file.

        `times_as_text` loads dates and times as STRING, for SQL to parse by the config's formats and time
        zone.
        """
        self._ignores_unknown, self._times_as_text = settings.new_columns == "ignore", times_as_text
        self._aliased = {match_key(it.name) for it in settings.columns if it.aliases}
        self._written: dict[str | None, dict[str, str]] = defaultdict(dict)
        """Maps each field's dotted path to the keys that feed it. The keys under None feed no column."""
        for report in reports:
            for key, path in (*report.headers, *report.nested_keys):
                self._written[path].setdefault(key.lower(), key)

    def schema(self, wanted: Sequence[Field]) -> tuple[Field, ...]:
        """Returns the load job's schema: the `wanted` columns in order, named as the files spell them.

        Keys that feed no column follow as JSON fields, as the job would otherwise fail on them. They are left
        out under `new_columns: ignore`, where the job ignores unknown keys.
        """
        unwanted = () if self._ignores_unknown else self._written[None].values()
        return (
            *(self._field(it, it.name) for it in wanted),
            *(_named(Field("", "JSON"), key) for key in unwanted),
        )

    def remarks(self, wanted: Sequence[Field]) -> tuple[str, ...]:
        """Warns of columns that the first rows lack, if a later key in another spelling would be ignored."""
        unseen = [
            path
            for path, _ in leaves(wanted)
            if not self._written[path] and ("_" in path or match_key(path) in self._aliased)
        ]
        if not (unseen and self._ignores_unknown):
            return ()
        names = listed(unseen, _NAMES_SHOWN)
        return (f"The first rows lack {names}, so later rows fill those only under exactly that spelling.",)

    def _field(self, field: Field, path: str) -> Field:
        keys = list(self._written[path].values()) or [field.name]
        if len(keys) > 1:
            raise refusal(f"a load job cannot read both {keys[0]!r} and {keys[1]!r} into {path}")
        loaded = replace(
            staged_field(field), fields=tuple(self._field(it, f"{path}.{it.name}") for it in field.fields)
        )
        if field.type == "JSON":
            loaded = replace(loaded, type="JSON")
        elif field.type in TIME_TYPES and self._times_as_text:
            loaded = replace(loaded, type="STRING")
        return _named(loaded, keys[0])


def _named(field: Field, key: str) -> Field:
    try:
        return checked(replace(field, name=key))
    except ValueError as error:
        raise refusal(f"a load job cannot read the key {key!r}: {error}") from None
