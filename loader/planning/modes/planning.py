"""Has the table's mode plan a batch, and adds what all modes need. Also says which deliveries share a batch.

It adds three things. Guards stop a delivery that is dated far ahead, or whose rows would expire at once. The
"memory" is a few short texts that each plan hands to the next, such as the table's key, so that the next need
not query for them. And the ledger, the side table that records each delivery's rows for undo, is kept up.
"""

from collections.abc import Callable, Hashable
from dataclasses import replace
from importlib import import_module

from loader.config.settings.tables import TableSettings
from loader.model.columns.names import match_key
from loader.model.sql.references import input_columns
from loader.model.values import Row, TableSpec
from loader.planning.ledger.pruning import loses_replaced_rows, prune_undone
from loader.planning.ledger.recording import after_batch, record_without_marks, wanted_spec
from loader.planning.modes.contract import Asking, BatchContext, BatchEnds, Plan, Planning, Refusal, Remark, T
from loader.planning.modes.guards.expiry import check_expiry
from loader.planning.modes.guards.far_ahead import check_delivery_dates
from loader.planning.modes.guards.rivals import clash_memory
from loader.planning.modes.guards.unique_keys import KEY_MEMORY, key_text
from loader.planning.modes.marks import layout_in

_MARKS_FORGOTTEN = (
    "The table's `mode`, `key`, `scope`, `identity` or `order_by` has changed. Earlier deletes and the "
    "order of earlier files are forgotten, until `loader migrate` loads them by the new settings."
)


def plan(context: BatchContext) -> Planning:
    """Plans the batch, or as many of its leading deliveries as can be loaded together.

    It is a generator that yields queries and is sent their rows, which `answered` does. If a delivery is held
    or rejected, the plan says so in its `refusal`. But the error is raised if the batch has only that
    delivery, or if the mode cannot tell which one is at fault.
    """
    planned = yield from _leading_deliveries(context)
    if planned.refusal and len(context.deliveries) == 1:
        raise planned.refusal.error
    context = context.only(context.deliveries[: planned.takes])
    memory, remarks = {**planned.memory, **clash_memory(context)}, planned.remarks
    # A batch that writes nothing has not checked the table against a new key.
    key = key_text(context.settings) if planned.write else context.memory.get(KEY_MEMORY)
    if key is not None:
        memory[KEY_MEMORY] = key
    # The layout is a digest of the settings by which marks are made. Marks of another one are ignored.
    if planned.marks and layout_in(context.memory) not in ("", layout_in(memory)):
        remarks += (Remark(context.deliveries[0].number, _MARKS_FORGOTTEN),)
    planned, traits = replace(planned, memory=memory, remarks=remarks), context.settings.traits
    if not (context.recording and context.deliveries):
        return planned
    # These modes have no marks. The others have already recorded the rows, together with their marks.
    if traits.only_adds_rows or traits.order_matters(context.settings):
        planned = replace(planned, after=(yield from record_without_marks(context)))
    if planned.after and context.prune_before:
        planned = replace(planned, after=(*planned.after, *(yield from prune_undone(context))))
    return with_recording(planned, context)


def with_recording(planned: Plan, context: BatchContext) -> Plan:
    """Adds to a plan the columns that the ledger needs for the batch, and the ledger's state afterwards.

    The statements in `planned.after` are those that write the ledger. A plan with none is returned as it is.
    """
    if not planned.after:
        return planned
    ledger = after_batch(context)
    if cutoff := context.prune_before:
        # This batch also prunes the ledger's rows from before the cutoff. `tidied` notes that, so that
        # the next pruning can be timed. `exact_from` says that the table's past before it is no longer known.
        # `pruned` warns a replay that rows may be missing, so it only moves in modes that drop replaced rows.
        # A `settled_bytes` of 0 has the next batch measure the ledger's size anew.
        pruned = cutoff if loses_replaced_rows(context.settings) else ledger.pruned
        exact_from = max(cutoff, ledger.exact_from or cutoff)
        ledger = replace(ledger, tidied=cutoff, exact_from=exact_from, pruned=pruned, settled_bytes=0)
    spec = wanted_spec(context, planned.marks)
    computing = context.computed.query if context.computed else None
    return replace(planned, marks=spec, ledger=ledger, computing=computing)


def answered(asking: Asking[T], look_up: Callable[[str], list[Row]]) -> T:
    """Sends a generator such as `plan` the rows of each query that it yields, and returns its result."""
    try:
        sql = next(asking)
        while True:
            sql = asking.send(look_up(sql))
    except StopIteration as finished:
        result: T = finished.value
        return result


def _leading_deliveries(context: BatchContext) -> Planning:
    """Returns the mode's plan for the deliveries before the first one that a guard stops.

    A guard raises `BatchEnds`, and the shorter batch is then planned from the start. `ending` says where the
    batch was last cut, and why. Its `takes` is None before any cut, 0 if no delivery is left, and otherwise
    the number of deliveries that are left.
    """
    mode = context.settings.traits
    module = import_module(f"loader.planning.modes.{mode.module or mode.name}")
    ending = Plan(None, memory=context.memory)
    while ending.takes != 0:
        try:
            check_delivery_dates(context)
            yield from check_expiry(context)
            planned: Plan = yield from module.plan(context)
        except BatchEnds as end:
            context = context.only(it for it in context.deliveries if it.number < end.delivery)
            refusal = Refusal.of(end.error) if end.error else None
            ending = replace(ending, takes=len(context.deliveries), refusal=refusal)
            continue
        # If the mode itself took fewer still, its own cut and refusal come first.
        if ending.takes is None or planned.takes not in (None, ending.takes):
            return planned
        return replace(planned, takes=ending.takes, refusal=ending.refusal)
    return ending


def batch_key(settings: TableSettings, target: TableSpec, missing: tuple[str, ...]) -> Hashable | None:
    """Returns a value that deliveries must share to be in one batch, or None if each goes alone.

    `missing` are the columns that the delivery lacks. If the mode keeps the table's values in those columns,
    the result is their set, so that only files which lack the same ones go together. Otherwise it is `()`,
    which suits any other such delivery.
    """
    if settings.has_result_checks:  # A later delivery could hide what an earlier one broke.
        return None
    lacking = frozenset(match_key(name) for name in missing)
    needed = [field.name for field in target.fields]
    needed += [name for column in settings.columns for name in input_columns(column.expr or "") or ()]
    keeps_values = settings.missing_columns == "keep" and any(match_key(name) in lacking for name in needed)
    if not settings.traits.shares_batch(settings, keeps_values):
        return None
    # Unless the mode keeps its value, a column that a file lacks is just NULL or its default in those rows.
    return lacking if keeps_values and settings.traits.keeps_missing_values else ()
