"""Lists the modes, such as `append` and `upsert`, each with its settings and its traits.

Other packages ask for a trait and never compare a mode's name, so a new mode needs no change there. The SQL
of each is in `planning/modes/`, which is too slow to import when an event is only recorded.
"""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from loader.config.settings.tables import TableSettings


class Mode(NamedTuple):
    """A mode's traits: the settings that it takes, and how its deliveries behave."""

    name: str
    module: str = ""
    """The module of `loader.planning.modes` that has its `plan(context)`, if that is not named after it."""

    takes: tuple[str, ...] = ()
    """The mode's own settings. Every mode that does not list one of them refuses it."""
    needs: tuple[str, ...] = ()
    """Settings that must all be given."""
    needs_either: tuple[str, str] | None = None
    defaults: Callable[["TableSettings"], Mapping[str, object]] = lambda settings: {}
    """The defaults that differ from the declared ones."""
    takes_change_feeds: bool = True
    shares_batch: Callable[["TableSettings", bool], bool] = lambda settings, keeps_values: False
    """Says whether several deliveries may go into one batch, though the plan may still cut it short.

    Its second argument is true if the files lack a column whose stored values must be kept.
    """

    order_matters: Callable[["TableSettings"], bool] = lambda settings: False
    """Says whether a delivery builds on the table as it stands, so that a replay must keep the order."""
    only_adds_rows: bool = False
    """True if loading the same bytes twice would double the rows, so that a second upload is skipped."""
    replaces_all_rows: bool = False
    """True if every delivery is the whole table, or the whole of its scope."""
    keeps_missing_values: bool = False
    """True if, with `missing_columns: keep`, a row keeps its value in a column that the file lacks."""
    keeps_history: bool = False
    """True if the mode fills the columns that `history` names."""
    writes_by_user_sql: bool = False
    """True if the user's own clauses or statement decide what becomes of a row, which may be nothing."""


_KEYED = ("key", "duplicates", "scope", "max_delete_percent", "keys_stay_in_partition", "feed_order")

_ALL = (
    Mode("append", shares_batch=lambda settings, keeps_values: True, only_adds_rows=True),
    Mode(
        "replace",
        takes=("scope", "max_delete_percent"),
        takes_change_feeds=False,
        shares_batch=lambda settings, keeps_values: True,
        replaces_all_rows=True,
    ),
    Mode(
        "upsert",
        takes=(*_KEYED, "order_by", "delete_when", "soft_delete", "snapshot"),
        needs=("key",),
        shares_batch=lambda settings, keeps_values: (
            settings.snapshot or not (keeps_values and settings.rows_may_delete)
        ),
        keeps_missing_values=True,
    ),
    Mode(
        "scd2",
        takes=(*_KEYED, "order_by", "delete_when", "snapshot", "history"),
        needs=("key",),
        shares_batch=lambda settings, keeps_values: (
            settings.snapshot or not (keeps_values or settings.history.overwrite)
        ),
        keeps_missing_values=True,
        keeps_history=True,
    ),
    Mode(
        "merge",
        takes=(*_KEYED, "clauses"),
        needs=("key", "clauses"),
        defaults=lambda settings: {"duplicates": "reject", "on_reject": "pause"},
        order_matters=lambda settings: True,
        writes_by_user_sql=True,
    ),
    Mode(
        "delete_insert",
        takes=("identity", "watermark", "keys_stay_in_partition"),
        needs_either=("identity", "watermark"),
        defaults=lambda settings: {"on_reject": "pause"} if settings.watermark else {},
        takes_change_feeds=False,
        shares_batch=lambda settings, keeps_values: not settings.watermark,
        order_matters=lambda settings: bool(settings.watermark),
    ),
    Mode(
        "sql",
        module="user_sql",
        takes=("sql",),
        needs=("sql",),
        defaults=lambda settings: {"on_reject": "pause"},
        order_matters=lambda settings: True,
        writes_by_user_sql=True,
    ),
)
MODES = {mode.name: mode for mode in _ALL}
