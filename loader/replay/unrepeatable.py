"""Finds the columns in which a replay gives other values than the load did, such as a UUID or the time."""

from collections.abc import Iterable, Sequence, Set

from loader.config.settings.tables import TableSettings
from loader.model.columns.names import match_key
from loader.model.frozen import frozen
from loader.model.values import Field
from loader.planning.ledger.state import Ledger
from loader.planning.schema.assignments import assignments, depends_on_time, is_volatile


@frozen
class Unrepeatable:
    """The normalized names of the columns that no comparison with a replay may use."""

    columns: frozenset[str]
    lasting: frozenset[str]
    """Those of `columns` in which a row keeps its present value even if the row changes, such as an id."""
    drawn: frozenset[str] = frozenset()
    """Those of `lasting` whose default the ledger records. `drawn_defaults.py` can make them comparable."""

    @classmethod
    def of(
        cls, settings: TableSettings, ledger: Ledger | None, fields: Sequence[Field], *, rereads: bool
    ) -> "Unrepeatable":
        """Finds such columns among `fields`. `rereads` is true if the replay reads files again.

        Surrogate keys and generated columns are lasting. A column that the mode sets from the clock, such as
        an `updated_at`, is not, as it should change with its row.
        """
        traits = settings.traits
        lasting = recorded_otherwise(settings, ledger, fields, rereads=rereads)
        lasting.add(match_key(settings.history.surrogate_key or ""))
        lasting |= {match_key(it.name) for it in fields if it.is_generated}
        defaults = {match_key(it.name) for it in fields if it.default and depends_on_time(it.default)}
        drawn = set[str]()
        # The user's SQL leaves a default to the warehouse. Otherwise the ledger records it with the row, and
        # a replay repeats it unless later rows keep it.
        if traits.writes_by_user_sql:
            lasting |= defaults
        elif traits.keeps_missing_values and not traits.only_adds_rows:
            drawn = defaults - lasting
        by_mode = assignments(settings.model_copy(update={"columns": ()}), fields)
        timed = {key for key, texts in by_mode.items() if any(map(depends_on_time, texts))}
        return cls(frozenset(lasting | drawn | timed), frozenset(lasting | drawn), frozenset(drawn))

    def with_lasting(self, names: Iterable[str]) -> "Unrepeatable":
        """Adds these columns, as ones in which each row keeps its present value."""
        keys = set(map(match_key, names))
        return Unrepeatable(self.columns | keys, self.lasting | keys)

    def without(self, keys: Set[str]) -> "Unrepeatable":
        return Unrepeatable(self.columns - keys, self.lasting - keys)


def recorded_otherwise(
    settings: TableSettings, ledger: Ledger | None, fields: Iterable[Field], *, rereads: bool
) -> set[str]:
    """Returns the columns whose values in a ledger differ from the table's, because a file was read twice.

    An expression or default such as GENERATE_UUID() gives another value at each reading. `ledger` remembers
    the columns to which that has happened before, and `rereads` is true if it is happening now.
    """
    found = set(ledger.unrepeatable if ledger else ())
    if rereads:
        found |= {match_key(it.name) for it in settings.columns if is_volatile(it.expr or "")}
        found |= {match_key(it.name) for it in fields if is_volatile(it.default or "")}
    return found
