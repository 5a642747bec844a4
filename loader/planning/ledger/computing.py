"""Computes a batch's values once, ahead of its statements, where computing them twice could go wrong.

The table and its ledger are written by two statements. A UUID, the time or a look-up in another table would
differ between them. An expression could also fail only in the second, on a row that the first never needed.
"""

import re
from dataclasses import replace

from loader.model.columns import staged
from loader.model.columns.names import match_key
from loader.model.sql.statements import INPUT, all_of, any_of, column, columns, select, subquery
from loader.model.values import Field, TableRef, TableSpec
from loader.planning.ledger.layout import STAGED_KEPT, STAGED_PASSES, STAGED_REMOVES, kept_text, plain
from loader.planning.modes.contract import BatchContext, Computed
from loader.planning.modes.inputs import ALWAYS, ORIGIN, Inputs
from loader.planning.schema.assignments import depends_on_time

_BARE_REFERENCE = re.compile(r"\s*\$input\.\w+\s*")
_PARSED_BY_STATEMENT = ("GEOGRAPHY", "INTERVAL", "RANGE")


def needs_computing(context: BatchContext) -> bool:
    """True if the batch's values must be computed once into a table, from which both statements read.

    That is so if an expression or a default may give another result the second time. Unless the mode only
    adds rows, it is also so if any value takes work that could fail: an expression, or a parse of text.
    """
    settings = context.settings
    lacked = set(
        map(match_key, (*context.missing, *(n for it in context.deliveries for n in it.also_missing)))
    )
    given = {match_key(it.name) for it in context.inputs} - lacked
    texts = [text for path, text in settings.expressions if path[0] != "clauses"]
    texts += [it.default for it in context.target.fields if it.default and match_key(it.name) not in given]
    if any(map(depends_on_time, texts)):
        return True
    if settings.traits.only_adds_rows:  # The write itself computes every value of every row.
        return False
    computing = [settings.delete_when, *(it.expr for it in settings.columns)]
    return any(it and not _BARE_REFERENCE.fullmatch(it) for it in computing) or any(
        map(is_parsed, context.inputs)
    )


def computed(inputs: Inputs, into: TableRef) -> tuple[str, BatchContext]:
    """Returns a query for the computed rows, and the batch as it is once the table `into` holds them.

    The rows that `where` leaves out stay, as modes count them. Their values are NULL, except in the `scope`
    columns, which say what part of the table the delivery replaces.
    """
    context, fields, kept = inputs.context, inputs.recorded_fields, inputs.kept_conditions()
    passes, scope = column(INPUT, STAGED_PASSES.name), set(map(match_key, context.settings.scope))

    def if_taken(value: str) -> str:
        return f"IF({passes}, {value}, NULL)" if inputs.where else value

    values = {it.name: inputs.recorded(it.name).sql for it in fields}
    values = {name: it if match_key(name) in scope else if_taken(it) for name, it in values.items()}
    values[STAGED_REMOVES.name] = if_taken(any_of(inputs.removes))
    values[STAGED_KEPT.name] = if_taken(kept_text(kept))
    # Of a feed's own columns, the fourth lists unchanged values, which `STAGED_KEPT` now covers.
    feed = staged.CHANGE_FIELDS[:3] if context.settings.is_change_feed else ()
    values |= columns(INPUT, (STAGED_PASSES.name, *ORIGIN, *(it.name for it in feed)))
    judged = {STAGED_PASSES.name: f"IFNULL({all_of(inputs.where)}, FALSE)"}
    query = select(values, subquery(select(judged, inputs.table, star=f"{INPUT}.*")))

    always = frozenset(match_key(name) for name, it in kept.items() if it == ALWAYS)
    sometimes = frozenset(map(match_key, kept)) - always
    return query, replace(
        context,
        staging=into,
        inputs=tuple(map(plain, fields)),
        computed=Computed(always, sometimes, query),
        has_stand_ins=False,
    )


def computed_spec(context: BatchContext) -> TableSpec:
    """Returns the columns of the table of computed rows. It takes the batch that `computed` returned."""
    feed = staged.CHANGE_FIELDS[:3] if context.settings.is_change_feed else ()
    own = (STAGED_REMOVES, STAGED_KEPT, STAGED_PASSES, *staged.ORIGIN_FIELDS, staged.LINE, *feed)
    return TableSpec(context.staging, (*context.inputs, *own))


def is_parsed(field: Field) -> bool:
    """True if the column, or a field in it, is staged as text that only a statement turns into its type."""
    return field.type in _PARSED_BY_STATEMENT or any(map(is_parsed, field.fields))
