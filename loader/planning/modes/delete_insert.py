"""delete_insert: the newest delivery that holds an identity replaces all of that identity's rows.

An identity is the value of some columns that several rows share, such as an order's id in a table of order
lines. If the table has three lines of order 7 and a file brings two, the table ends with just those two.
Other orders stay.
"""

from collections.abc import Sequence

from loader.model.sql import statements as sql
from loader.model.sql.statements import INPUT, TARGET, Steps, column, select_all, subquery
from loader.model.values import Field
from loader.planning.modes.contract import BatchContext, Plan, Planning, Statement
from loader.planning.modes.guards.path_owners import check_path_owners
from loader.planning.modes.guards.rivals import check_clashes_by_key
from loader.planning.modes.incoming import DELETED, DELIVERY, INCOMING, Incoming
from loader.planning.modes.inputs import Inputs
from loader.planning.modes.keys import Key, expression_key
from loader.planning.modes.lookups import ask, over_incoming
from loader.planning.modes.marks import Marks
from loader.planning.modes.partitions import PartitionFilter
from loader.planning.modes.superseded import Superseded
from loader.planning.modes.survey import counted
from loader.planning.modes.watermark import rows_to_take

_PROBE = "_loader_probe"


def plan(context: BatchContext) -> Planning:
    """Plans one MERGE for the batch, and the marks that say which delivery each identity came from.

    Under `watermark` there are no marks, as the table's greatest value in that column decides which rows are
    taken. Each `yield from` may ask the caller to run a query.
    """
    if not any(delivery.rows for delivery in context.deliveries):
        return Plan(None, memory=context.memory)
    inputs = Inputs(context)
    incoming = Incoming(inputs, _identity(inputs))
    if context.settings.watermark:
        taken = yield from rows_to_take(incoming, context.settings.watermark)
        if taken.query is None:
            return Plan(None, notes=taken.notes)
        steps = incoming.steps | {"_winners": taken.query}
        return Plan(_replace_rows(incoming, steps, taken.partitions), notes=taken.notes)

    marks = Marks(context, "delete_insert", incoming.key.parts)
    yield from marks.recall()
    yield from check_clashes_by_key(incoming, marks)
    partition_filter = yield from PartitionFilter.start(incoming)
    questions = partition_filter.questions | (
        {"taken": over_incoming("COUNT(*)")} if context.settings.where else {}
    )
    superseded = Superseded(incoming, incoming.key, each_row=True)
    if not marks.batch_is_newest():
        questions |= superseded.question([marks.rows([marks.since_first_delivery()], in_lookup=True)])
    answers = yield from ask(incoming.steps, questions)
    partitions = yield from partition_filter.conditions(answers)
    yield from check_path_owners(incoming, incoming.key, partitions)

    steps, rows = incoming.steps, INCOMING
    if not marks.batch_is_newest():
        # The batch is late, so it loses the identities that a newer delivery has already replaced.
        steps |= marks.unbeaten([marks.since_first_delivery()])
        rows = "_unbeaten"
    winners = f"SELECT * FROM {rows} AS {INPUT}"
    if len(context.deliveries) > 1:
        # Of the batch's deliveries that have an identity, only the last one's rows are written.
        delivery, same = column(INPUT, DELIVERY), incoming.key.window()
        winners += f"\nQUALIFY {delivery} = MAX({delivery}) OVER ({same})"
    write = _replace_rows(incoming, steps | {"_winners": winners}, partitions)
    after, memory = marks.record(incoming)
    notes = counted(filtered=incoming.staged_rows - answers.get("taken", incoming.staged_rows))
    notes |= superseded.notes(answers)
    return Plan(write, marks.spec, (), after, notes, memory, superseded.remarks(answers))


def _identity(inputs: Inputs) -> Key:
    """Returns the identity as a key. Without the setting `identity`, it is the watermark's column."""
    settings = inputs.context.settings

    def stored(name: str) -> Field:
        inputs.needed(name, "identity" if settings.identity else "watermark")
        return inputs.target_field(name)

    if not isinstance(settings.identity, str):
        return Key.of([stored(name) for name in settings.identity or [settings.watermark or ""]])
    return expression_key(settings.identity, stored)


def _replace_rows(incoming: Incoming, steps: Steps, partitions: Sequence[str]) -> Statement:
    """Returns one MERGE that deletes the old rows of each identity, and inserts the new ones.

    A source row cannot both delete and be inserted. So each identity's first row is sent twice: once as a
    "probe" that matches the old rows, and once like the others, with NULLs that match nothing.
    """
    key = incoming.key
    is_first = f"ROW_NUMBER() OVER ({key.window()}) = 1"
    numbered = select_all(f"_winners AS {INPUT}", plus={"_loader_first": is_first})
    terms = {
        f"_loader_match_{number}": f"IF({_PROBE}, {term}, NULL)"
        for number, term in enumerate(key.terms(key.carried(INPUT)), 1)
    }
    rows = select_all(
        f"{subquery(numbered)} CROSS JOIN UNNEST([TRUE, FALSE]) AS {_PROBE}",
        [f"({INPUT}._loader_first OR NOT {_PROBE})"],
        plus=terms | {_PROBE: _PROBE},
    )
    in_table = key.terms(key.computed(TARGET))
    on = [f"{term} = {column(INPUT, name)}" for term, name in zip(in_table, terms, strict=True)]
    # A row that stands for an empty list only brings its identity, whose old rows go.
    unwritten = [_PROBE, *([DELETED] if incoming.inputs.removes else [])]
    clauses = [
        sql.when("MATCHED", [], "DELETE"),
        sql.when(
            "NOT MATCHED", [f"NOT {column(INPUT, it)}" for it in unwritten], sql.insert(incoming.inserted())
        ),
    ]
    write = sql.merge(incoming.context.target.ref, sql.with_steps(steps, rows), [*on, *partitions], clauses)
    return Statement(write, mutating=True)
