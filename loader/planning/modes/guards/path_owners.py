"""Holds a delivery that would replace rows which came from another path, such as another tenant's folder.

With `path_columns: [tenant]` and `key: [id]`, two tenants that both send id 1 would overwrite each other.
Either the key lacks the tenant, or rows really move between tenants, and only the user knows which.
"""

import re
from collections.abc import Sequence

from loader.config.column_roles import matching_roles
from loader.config.settings.tables import TableSettings
from loader.model.columns.names import match_key
from loader.model.errors import Held
from loader.model.faults import MIGRATE, Remedy
from loader.model.patterns.name_dates import date_in
from loader.model.patterns.object_names import parse_pattern
from loader.model.patterns.templates import parse_template
from loader.model.sql.comparing import as_text
from loader.model.sql.statements import INPUT, TARGET, all_of, column, columns, distinct, select, subquery
from loader.planning.modes.contract import Asking, BatchContext, BatchEnds, is_of
from loader.planning.modes.incoming import DELIVERY, INCOMING_ROWS, Incoming
from loader.planning.modes.keys import Key
from loader.planning.modes.lookups import ask
from loader.planning.modes.target import target_in_lookup

_TIME_UNIT = re.compile(
    r"(.*_)?(y|m|d|h|yyyy|mm|dd|hh|dt|ds|ts|year|quarter|month|week|day|hour|hr|minute|date|time)"
)
_OWNER = "_loader_owner"
_IN_THE_TABLE = "-1"


def is_date_part(context: BatchContext, name: str) -> bool:
    """True if a path column is the delivery's date or a piece of it, and so is expected to differ."""
    settings = context.settings
    captures = (it for files in settings.files for it in parse_pattern(files.path).captures.values())
    dated = [*parse_template(settings.as_of or "").names, *(it.name for it in captures if it.format)]
    if match_key(name) in map(match_key, dated) or _TIME_UNIT.fullmatch(name.lower()):
        return True
    texts = (it.path_values.get(name) or "" for it in context.deliveries)
    return all(text[:1].isdigit() and (date := date_in(text)) and date.has_full_year for text in texts)


def matching_columns(settings: TableSettings) -> set[str]:
    """Returns the `match_key`s of the columns that say which rows a delivery replaces."""
    return {match_key(name) for _, name in matching_roles(settings)}


def check_path_owners(
    incoming: Incoming, slot: Key, among: Sequence[str] = (), *, is_whole: bool = False
) -> Asking[None]:
    """Holds a delivery whose rows would replace rows with another value in a path column.

    `slot` has the columns that say which rows are replaced: the key or, if `is_whole` says that each delivery
    replaces a whole scope, the scope's. Only stored rows that meet `among` count. This yields a query for the
    caller to run only if some path column is neither a date nor in `slot`.

    It raises `BatchEnds`, which cuts the batch before that delivery. If it is not the batch's first, it is
    not held yet, but judged again in the next batch.
    """
    context, settings = incoming.context, incoming.settings
    if "moved_rows" in settings.allow:
        return
    questions, in_slot = {}, set(map(match_key, slot.column_names))
    for number, name in enumerate(settings.path_columns):
        if match_key(name) in in_slot or not incoming.inputs.is_stored(name) or is_date_part(context, name):
            continue
        # A folder with several values of the column stands for all of them, so it cannot clash.
        judged = [
            it for it in context.deliveries if not it.force and (name in it.path_values or not is_whole)
        ]
        if judged:
            questions[f"clash_{number}"] = _first_clash(incoming, slot, name, among, is_of(judged))
    answers = yield from ask(incoming.steps, questions)
    clashes = [(delivery, name) for name, delivery in answers.items() if delivery is not None]
    if clashes:
        delivery, question = min(clashes)
        name = settings.path_columns[int(question.removeprefix("clash_"))]
        # An earlier delivery of the batch may delete the other row, so only the first one's clash is certain.
        is_certain = delivery == context.deliveries[0].number
        raise BatchEnds(delivery, _moved_rows(settings, name, is_whole=is_whole) if is_certain else None)


def _first_clash(incoming: Incoming, slot: Key, name: str, among: Sequence[str], is_judged: str) -> str:
    """Returns a subquery for the first delivery that gives a key a second value of the column `name`."""
    context, field = incoming.context, incoming.inputs.target_field(name)
    own = slot.carried(INPUT) if slot is incoming.key else slot.computed(INPUT)
    delivery = column(INPUT, DELIVERY)
    rows = select(
        own | {DELIVERY: delivery, _OWNER: as_text(column(INPUT, field.name), field)}, INCOMING_ROWS
    )
    if context.existing:
        stored = target_in_lookup(context, context.existing, among)
        if slot.parts:
            touched = subquery(distinct(select(own, INCOMING_ROWS)))
            stored += f"\nJOIN {touched} ON {all_of(slot.finds(TARGET, INPUT))}"
        values = {DELIVERY: _IN_THE_TABLE, _OWNER: as_text(column(TARGET, field.name), field)}
        rows += f"\nUNION ALL {select(slot.computed(TARGET) | values, stored)}"
    so_far = f"({column(INPUT, _OWNER)}) OVER ({slot.window([delivery])})"
    compared = select(
        columns(INPUT, [DELIVERY]) | {"differs": f"MIN{so_far} != MAX{so_far}"},
        subquery(distinct(rows)),
    )
    return f"(SELECT MIN({delivery}) FROM {subquery(compared)} WHERE differs AND {is_judged})"


def _moved_rows(settings: TableSettings, name: str, *, is_whole: bool) -> Held:
    setting = "scope" if is_whole else "key" if settings.key else "identity"
    return Held(
        "moved_rows",
        f"it would replace rows that have another {name!r} in their path, as `{setting}` lacks that column",
        Remedy(f"If each {name} has rows of its own", adds={setting: [name]}, command=MIGRATE),
        Remedy(f"If rows may move from one {name} to another", adds={"allow": ["moved_rows"]}),
    )
