"""Picks the rows that `delete_insert` takes under the setting `watermark`.

The watermark is the table's greatest value in that column. The rows of an identity are taken together, if any
of them reaches the watermark. So if the table's latest `day` is the 5th, a file for the 1st to the 7th
replaces the 5th and adds the 6th and 7th. The delivery is held unless the table has its other rows already.
"""

from collections.abc import Mapping, Sequence

from loader.model.errors import Held
from loader.model.faults import FORCE, MIGRATE, Remedy
from loader.model.frozen import frozen
from loader.model.sql.quoting import literal
from loader.model.sql.statements import INPUT, TARGET, all_of, column, nested, select, select_all
from loader.model.values import Field
from loader.planning.modes.contract import Asking
from loader.planning.modes.guards.far_ahead import far_row_question, refuse_far_row
from loader.planning.modes.guards.path_owners import check_path_owners
from loader.planning.modes.guards.rivals import check_clash_with_last
from loader.planning.modes.incoming import INCOMING_ROWS, UNADJUSTED, Incoming
from loader.planning.modes.lookups import ask, over_incoming
from loader.planning.modes.partitions import PartitionFilter
from loader.planning.modes.survey import counted
from loader.planning.modes.target import target_in_lookup

_TAKEN = "_loader_taken"
_IS_TAKEN = column(INPUT, _TAKEN)


@frozen
class RowsToWrite:
    """The rows that are to be written, the partitions that they touch, and the counts for the receipt."""

    notes: Mapping[str, int]
    query: str | None = None
    """A query for the rows to write, or None if there are none."""
    partitions: Sequence[str] = ()


def rows_to_take(incoming: Incoming, name: str) -> Asking[RowsToWrite]:
    """Looks up the watermark of the column `name`, and returns the rows that reach it.

    It yields its queries for the caller to run, and changes `incoming` so that each row says whether it is
    taken.
    """
    context = incoming.context
    incoming.inputs.needed(name, "watermark")
    field = incoming.inputs.target_field(name)
    reaches, stored = "TRUE", context.existing and target_in_lookup(context, context.existing)
    if stored:
        greatest = f"(SELECT MAX({column(TARGET, field.name)}) FROM {stored})"
        if (watermark := (yield from ask({}, {"watermark": greatest}))["watermark"]) is not None:
            is_above = f"IFNULL({column(INPUT, field.name)} >= {literal(watermark, field)}, FALSE)"
            reaches = f"LOGICAL_OR({is_above}) OVER ({incoming.key.window()})"
    incoming.adjusted = select_all(f"{UNADJUSTED} AS {INPUT}", plus={_TAKEN: reaches})

    partition_filter = yield from PartitionFilter.start(incoming, among_incoming=[_IS_TAKEN])
    questions = {"passed": over_incoming("COUNT(*)"), "taken": over_incoming("COUNT(*)", _IS_TAKEN)}
    questions |= partition_filter.questions | far_row_question(context, field.name, field)
    if stored:
        questions["compared"] = _comparison(incoming, field, stored)
    answers = yield from ask(incoming.steps, questions)
    refuse_far_row(answers, repr(field.name))
    if stored and answers["compared"]["replaced"]:
        check_clash_with_last(context)
    is_meant = context.deliveries[0].force or "below_watermark" in context.settings.allow
    if stored and answers["compared"]["unseen"] and not is_meant:
        raise _below_watermark(field)
    notes = counted(
        filtered=incoming.staged_rows - answers["passed"],
        below_watermark=answers["passed"] - answers["taken"],
    )
    if not answers["taken"]:
        return RowsToWrite(notes)
    partitions = yield from partition_filter.conditions(answers)
    yield from check_path_owners(incoming, incoming.key, partitions)
    return RowsToWrite(notes, select({}, INCOMING_ROWS, [_IS_TAKEN], star="*"), partitions)


def _comparison(incoming: Incoming, field: Field, stored: str) -> str:
    """Returns a subquery that counts the identities to be `replaced`, and those with `unseen` rows.

    Unseen rows are below the watermark, but the table seems to lack them. That is so if the table lacks their
    identity, has only older rows of it, has fewer up to the same newest value, or has fewer with a NULL.
    """
    key = incoming.key

    def summary(alias: str, parts: dict[str, str], source: str, **more: str) -> str:
        value = column(alias, field.name)
        rows = nested(select(parts | {"age": value} | more, source))
        totals = {"newest": "MAX(age)", "dated": "COUNT(age)", "undated": "COUNTIF(age IS NULL)"}
        groups = [*key.names, *more]
        return nested(f"{select({it: it for it in groups} | totals, rows)}\nGROUP BY {', '.join(groups)}")

    sent = summary(INPUT, key.carried(INPUT), INCOMING_ROWS, taken=_IS_TAKEN)
    in_table = summary(TARGET, key.computed(TARGET), stored)
    is_unseen = (
        "_held.dated IS NULL OR _sent.undated > _held.undated OR _sent.newest > _held.newest "
        "OR (_sent.dated > _held.dated AND IFNULL(_sent.newest = _held.newest, TRUE))"
    )
    return (
        "(SELECT AS STRUCT COUNTIF(_sent.taken AND _held.dated IS NOT NULL) AS replaced, "
        f"COUNTIF(NOT _sent.taken AND ({is_unseen})) AS unseen\n"
        f"FROM {sent} AS _sent LEFT JOIN {in_table} AS _held ON {all_of(key.joins('_sent', '_held'))})"
    )


def _below_watermark(field: Field) -> Held:
    return Held(
        "below_watermark",
        f"it has rows that the table lacks, and that would be left out because their {field.name!r} is NULL "
        "or below the table's greatest, as in a file that comes late",
        Remedy(
            "To take all rows of every file",
            {"watermark": None},
            asks={"identity": "the columns that tell rows apart"},
            command=MIGRATE,
        ),
        Remedy("To leave them out", command=FORCE),
        Remedy("To leave them out of all files", adds={"allow": ["below_watermark"]}),
    )
