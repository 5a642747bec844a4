"""Writes the INSERT that records a batch's rows in the ledger, with their marks if the mode has any.

Most deliveries get one ledger row for each "incoming" row, which is a staged row with its values computed. A
snapshot, which holds a whole table or one `scope` of it, gets a "header" row that stands for the delivery,
and rows only for what changed since the last snapshot. The snapshots of one scope are a "series". An "era" is
a run of deliveries that were loaded under the same settings.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from datetime import datetime
from itertools import pairwise

from loader.config.column_roles import own_columns
from loader.config.settings.tables import TableSettings
from loader.model.columns import staged
from loader.model.columns.names import find_field, match_key
from loader.model.ids import digest
from loader.model.sql import statements as sql
from loader.model.sql.quoting import literal, string_literal
from loader.model.sql.statements import INPUT, column, columns, nested, select, window
from loader.model.values import Field, TableSpec
from loader.planning.ledger import layout, snapshot_rows
from loader.planning.ledger.layout import COPY, DIGEST, NUMBER, SERIES, value_column
from loader.planning.ledger.state import PARSING, READING, Era, Ledger
from loader.planning.modes.contract import Asking, BatchContext, StagedDelivery, Statement
from loader.planning.modes.incoming import DELIVERY, DELIVERY_ORDER, INCOMING, Incoming, table_key
from loader.planning.modes.inputs import ALWAYS, Inputs
from loader.planning.modes.scope import Scopes, read_scopes
from loader.planning.schema.changes import patched_fields
from loader.planning.schema.definition import COMPUTED, EXCLUDED, PRIVATE, definition_of

MarkOf = Callable[[StagedDelivery], Mapping[str, str]]
"""Gives the stored columns of a delivery's mark, as constants."""

_OF_VALUES = (COMPUTED, EXCLUDED, PRIVATE, "where", "delete_when", "as_of", "path_columns", "missing_columns")


def stores_snapshots(settings: TableSettings) -> bool:
    """True if each delivery is a snapshot, which is recorded as its changes from the one before."""
    return settings.snapshot or settings.traits.replaces_all_rows


def stores_headers(settings: TableSettings) -> bool:
    """True if a delivery with no rows can change the table, and so needs a header row to stand for it."""
    return settings.deletes_absent_rows or settings.sql is not None


def era_of(settings: TableSettings) -> Era:
    """Returns today's era. Its definition also has digests of the settings that turn a file into rows."""
    definition = {key: it for key, it in definition_of(settings).items() if key.startswith(_OF_VALUES)}
    reading = settings.model_dump_json(include={"files", "columns", "max_bad_rows", "new_columns", "checks"})
    parsing = sorted({it.read.model_dump_json() for it in settings.files})
    digests = {READING: digest(reading, length=6), PARSING: digest(*parsing, length=6)}
    return Era.of(settings, definition | digests)


def entering(ledger: Ledger, context: BatchContext) -> Ledger:
    """Returns the ledger's state, with a new era if the batch has other settings or fills a new column."""
    inputs = Inputs(context)
    stated = (it.name for it in inputs.recorded_fields if inputs.recorded(it.name).keep != ALWAYS)
    return ledger.in_era(era_of(context.settings), set(map(match_key, stated)))


def after_batch(context: BatchContext) -> Ledger:
    """Returns the ledger's state once the deliveries of `context` are in it."""
    ledger, inputs = context.recording, Inputs(context)
    assert ledger is not None
    kept = {*ledger.kept, *map(match_key, inputs.kept_conditions())}
    # A batch's numbers may have gaps. `_number` keeps those, so they are counted too.
    count = ledger.count + context.deliveries[-1].number - context.deliveries[0].number + 1
    return replace(ledger, count=count, kept=tuple(sorted(kept)))


def wanted_spec(context: BatchContext, marks: TableSpec | None) -> TableSpec:
    """Returns the ledger's table with the columns that this batch writes."""
    settings, inputs = context.settings, Inputs(context)
    has_headers = stores_headers(settings)
    is_needed = {
        (SERIES,): has_headers,
        layout.OF_SNAPSHOTS: stores_snapshots(settings),
        (layout.REMOVES,): has_headers or inputs.removes,
        (layout.KEPT,): has_headers or settings.is_change_feed or inputs.kept_conditions(),
        (layout.BLANK,): _blanks(context),
        tuple(layout.FEED): settings.is_change_feed,
    }
    optional = [it for fields, needed in is_needed.items() if needed for it in fields]
    return layout.ledger_spec(context.marks, marks, inputs.recorded_fields, optional)


def fitted_spec(context: BatchContext) -> TableSpec:
    """Returns the columns that the ledger has by the time that the batch's statements run."""
    wanted, existing = wanted_spec(context, None), context.existing_marks
    if existing is None:
        return wanted
    return replace(wanted, fields=patched_fields(existing, wanted) or existing.fields)


def record_without_marks(context: BatchContext) -> Asking[tuple[Statement, ...]]:
    """Returns the statement that records the batch of a mode with no marks, or none if there is no need.

    It may first yield a query for each delivery's scope.
    """
    settings = context.settings
    managed = [name for _, name in own_columns(settings)]
    inputs = Inputs(context)
    # An undone snapshot is recorded by its key too, or the order of a key's repeated rows would be lost.
    key = table_key(inputs) if settings.snapshot else None
    incoming = Incoming(inputs, key, managed, takes_deletes=False)
    if not stores_headers(settings):
        return (record_rows(incoming, {}),) if incoming.staged_rows else ()
    scopes = yield from read_scopes(inputs)
    if stores_snapshots(settings):
        return (record_snapshots(incoming, scopes, lambda delivery: {}, repeats=True),)
    steps, values = _entries(incoming)
    values |= _of_deliveries(context)
    # The series 0 says that a header is no snapshot's, and that its delivery's rows are recorded whole.
    headers = [_header(incoming, scopes, it) | {SERIES.name: "0"} for it in context.deliveries]
    return (_with_headers(context, steps, values, INCOMING, headers),)


def delivery_position(context: BatchContext) -> dict[str, str]:
    """Returns the SQL for each column of `DELIVERY_ORDER` in an incoming row.

    BigQuery bills for each column that is read, so those of a lone delivery are constants.
    """
    if len(context.deliveries) > 1:
        return columns(INPUT, DELIVERY_ORDER)
    fields = (staged.AS_OF, staged.CREATED, staged.NAME)
    values = zip(context.deliveries[0].position, fields, strict=True)
    return {field.name: literal(value, field) for value, field in values}


def record_rows(incoming: Incoming, mark: Mapping[str, str]) -> Statement:
    """Appends every incoming row. `mark` gives the stored columns of a row's mark."""
    steps, values = _entries(incoming)
    values |= dict(mark) | _of_deliveries(incoming.context)
    query = sql.with_steps(steps, select(values, f"{INCOMING} AS {INPUT}"))
    return Statement(sql.insert_into(incoming.context.marks, values, query))


def record_snapshots(incoming: Incoming, scopes: Scopes, mark_of: MarkOf, *, repeats: bool) -> Statement:
    """Adds a header for each snapshot, and how its rows differ from those of the one loaded before it.

    `mark_of` gives the mark that goes into a header. `repeats` is false if the caller knows that no snapshot
    has a key twice, which saves numbering the copies.
    """
    context = incoming.context
    steps, values = _entries(incoming)
    of_slot, is_key = _slot_cells(incoming, values), bool(incoming.key.parts)
    # A column that is no longer recorded is compared too, or a changed row would inherit its old value.
    ledger = fitted_spec(context)
    cells = [it for it in layout.cells_of(ledger) if is_key and it.name not in of_slot]
    values = {it.name: literal(None, it) for it in cells} | values
    values[DIGEST.name] = snapshot_rows.slot_digest(context.marks, of_slot, is_key=is_key)
    steps["_sighted"] = _sighted(incoming, scopes, values, repeats=repeats)
    source, names = "_sighted", [*values, SERIES.name, COPY.name, NUMBER.name]
    earlier = [snapshot_rows.handed_on(source, cells)] if scopes.has_several else []
    if context.existing_marks:
        firsts = {_series(scopes, it): _number(context, it) for it in scopes.firsts}
        earlier.append(nested(snapshot_rows.last_rows(ledger, cells, firsts)))
    if earlier:
        entries, names = snapshot_rows.changes(source, names, "\nUNION ALL ".join(earlier), cells, of_slot)
        source = nested(entries)
    headers = [{**_header(incoming, scopes, it), **mark_of(it)} for it in scopes.deliveries]
    return _with_headers(context, steps, columns(INPUT, names), source, headers)


def _with_headers(
    context: BatchContext,
    steps: Mapping[str, str],
    row: dict[str, str],
    source: str,
    headers: Sequence[Mapping[str, str]],
) -> Statement:
    """Appends a `row` for each row of the step `source`, and the headers."""
    header = columns(INPUT, headers[0]) | _blank_column(context, column(INPUT, NUMBER.name))
    query = sql.union([(row, source), (header, nested(sql.constant_rows(headers)))])
    return Statement(sql.insert_into(context.marks, row | header, sql.with_steps(steps, query)))


def _entries(incoming: Incoming) -> tuple[dict[str, str], dict[str, str]]:
    """Returns the steps that end in the incoming rows, and each ledger column's value for such a row."""
    inputs, incoming = incoming.inputs, copy(incoming)
    incoming.extras = dict(incoming.extras)

    def carried(value: str) -> str:
        name = f"_loader_entry_{len(incoming.extras)}"
        incoming.extras[name] = value
        return column(INPUT, name)

    values = {
        value_column(it).name: column(INPUT, it.name)
        if it.name in incoming.values
        else carried(inputs.recorded(it.name).sql)
        for it in inputs.recorded_fields
    }
    kept = {
        name: column(INPUT, flag)
        if (flag := incoming.keep_flags.get(name)) and condition != ALWAYS
        else condition
        if condition == ALWAYS
        else carried(condition)
        for name, condition in inputs.kept_conditions().items()
    }
    values |= _origin(incoming.context)
    if kept:
        values[layout.KEPT.name] = layout.kept_text(kept)
    if inputs.removes:
        values[layout.REMOVES.name] = carried(f"IFNULL({sql.any_of(inputs.removes)}, FALSE)")
    if incoming.settings.is_change_feed:
        values |= {own.name: carried(column(INPUT, it.name)) for own, it in layout.FEED.items()}
    return incoming.steps, values


def _origin(context: BatchContext) -> dict[str, str]:
    """Returns the file and line that an incoming row came from."""
    file, name, part, line = (
        column(INPUT, it.name) for it in (staged.FILE, staged.NAME, staged.PART, staged.LINE)
    )
    within = {layout.FILE: f"NULLIF({file}, {name})", layout.PART: f"NULLIF({part}, 0)"}
    if all(it.is_plain_file for it in context.deliveries):  # Reading the names could cost more than the rows.
        within = {it: literal(None, it) for it in within}
    return {it.name: value for it, value in within.items()} | {layout.LINE.name: line}


def _number(context: BatchContext, delivery: StagedDelivery) -> int:
    """Returns the delivery's number in the ledger, which goes on from those of earlier batches."""
    assert context.recording is not None
    return context.recording.count + delivery.number - context.deliveries[0].number


def _blanks(context: BatchContext) -> dict[str, list[int]]:
    """Maps each value of `BLANK` that the batch needs to the numbers of the deliveries that have it."""
    # Even a row of JSON leaves an excluded column as it is.
    excluded = {it for it in context.settings.excluded_columns if find_field(context.target.fields, it)}
    numbers = defaultdict(list)
    for delivery in context.deliveries:
        if text := layout.blank_text(delivery.blank, excluded):
            numbers[text].append(_number(context, delivery))
    return numbers


def _blank_column(context: BatchContext, number: str) -> dict[str, str]:
    """Returns the SQL for `BLANK`, if any delivery needs it, given that for a delivery's `NUMBER`."""
    cases = [
        f"WHEN {number} IN ({', '.join(map(str, numbers))}) THEN {string_literal(text)}"
        for text, numbers in _blanks(context).items()
    ]
    return {layout.BLANK.name: f"CASE {' '.join(cases)} END"} if cases else {}


def _constants(context: BatchContext, delivery: StagedDelivery) -> dict[Field, int | datetime | None]:
    ledger = context.recording
    assert ledger is not None
    return {
        layout.UPLOAD: delivery.upload,
        NUMBER: _number(context, delivery),
        layout.PLACE: ledger.count if delivery.place is None else delivery.place,
        layout.ERA: ledger.era,
        layout.LOADED: delivery.loaded,
        layout.UNDONE: delivery.undone,
    }


def _of_deliveries(context: BatchContext) -> dict[str, str]:
    """Returns the ledger's values that an incoming row shares with the rest of its delivery."""
    first, last = context.deliveries[0].number, context.deliveries[-1].number
    known = {it.number: _constants(context, it) for it in context.deliveries}
    offset = f"{column(INPUT, DELIVERY)} - {first}"
    own = (it.name for it in (layout.AS_OF, layout.CREATED, layout.NAME))
    values = dict(zip(own, delivery_position(context).values(), strict=True))
    for field, value in known[first].items():
        each = [literal(known.get(number, known[first])[field], field) for number in range(first, last + 1)]
        if len(set(each)) == 1:
            values[field.name] = each[0]
        else:
            values[field.name] = (
                f"{value} + {offset}" if field == NUMBER else f"[{', '.join(each)}][OFFSET({offset})]"
            )
    return values | _blank_column(context, values[NUMBER.name])


def _series(scopes: Scopes, delivery: StagedDelivery) -> int:
    return layout.series_number(scopes.by_delivery[delivery.number])


def _header(incoming: Incoming, scopes: Scopes, delivery: StagedDelivery) -> dict[str, str]:
    """Returns the constants of the row that stands for a delivery itself, with the values of its scope."""
    scope = zip(scopes.fields, scopes.by_delivery[delivery.number], strict=True)
    lacked = (name for name, it in incoming.inputs.kept_conditions().items() if it == ALWAYS)
    return {
        **{it.name: literal(value, it) for it, value in _constants(incoming.context, delivery).items()},
        **{value_column(it).name: value or literal(None, it) for it, value in scope},
        layout.AS_OF.name: literal(delivery.as_of, layout.AS_OF),
        layout.CREATED.name: literal(delivery.created, layout.CREATED),
        layout.NAME.name: string_literal(delivery.name),
        SERIES.name: str(_series(scopes, delivery)),
        layout.KEPT.name: layout.kept_text(dict.fromkeys(lacked, ALWAYS)),
        layout.REMOVES.name: "TRUE",
    }


def _slot_cells(incoming: Incoming, values: Mapping[str, str]) -> dict[str, tuple[str, Field]]:
    """Returns the value and type of each cell of the key or, without a key, of every cell."""
    if key := incoming.key.parts:
        return {value_column(it.source).name: (column(INPUT, it.name), it.field) for it in key}
    cells = [*map(value_column, incoming.inputs.recorded_fields), layout.KEPT, layout.REMOVES]
    return {it.name: (values[it.name], it) for it in cells if it.name in values}


def _sighted(incoming: Incoming, scopes: Scopes, values: Mapping[str, str], *, repeats: bool) -> str:
    """Returns a query for each row's `values`, with its snapshot's number and that of the next one."""
    context, key = incoming.context, incoming.key
    snapshots = [
        {
            DELIVERY: str(delivery.number),
            SERIES.name: literal(_series(scopes, delivery) if scopes.fields else None, SERIES),
            NUMBER.name: str(_number(context, delivery)),
            snapshot_rows.NEXT: literal(later and _number(context, later), NUMBER),
        }
        for series in scopes.series.values()
        for delivery, later in pairwise([*series, None])
        if delivery
    ]
    # BigQuery bills for each column that is read, so a lone delivery's number is not.
    is_own = f"{column('_snapshots', DELIVERY)} = {column(INPUT, DELIVERY)}"
    joined = f"{INCOMING} AS {INPUT}\nJOIN {nested(sql.constant_rows(snapshots))} AS _snapshots"
    joined += f" ON {is_own if len(context.deliveries) > 1 else 'TRUE'}"
    row = dict(values) | columns("_snapshots", (SERIES.name, NUMBER.name, snapshot_rows.NEXT))
    if key.parts and not repeats:
        return select(row | {COPY.name: "CAST(NULL AS INT64)"}, joined)
    # A replay orders a key's rows by this, as their lines are those of the first snapshot to have them.
    part, line = columns(INPUT, (layout.PART.name, layout.LINE.name)).values()
    backwards = [f"IFNULL({part}, 0) DESC", f"{line} DESC"]  # In a replay, earlier copies have parts below 0.
    if key.parts:
        row["_loader_tie"] = incoming.tie_break
        backwards.append(f"{column(INPUT, '_loader_tie')} DESC")
    among_equals = window(columns(INPUT, (NUMBER.name, DIGEST.name)).values(), backwards)
    occurrence = {COPY.name: f"NULLIF(ROW_NUMBER() OVER ({among_equals}), 1)"}
    return select(occurrence, f"{nested(select(row, joined))} AS {INPUT}", star="*")
