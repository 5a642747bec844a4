"""merge: the user's own WHEN clauses, of which the first that fits a row wins."""

from loader.config.settings.sections import Clause
from loader.model.sql import statements as sql
from loader.model.sql.statements import INPUT, TARGET
from loader.planning.modes.absent import with_absent
from loader.planning.modes.contract import BatchContext, Plan, Planning, Statement
from loader.planning.modes.feed_order import LogOrder
from loader.planning.modes.guards.delete_brake import apply_brake, brake_questions
from loader.planning.modes.guards.path_owners import check_path_owners
from loader.planning.modes.guards.rivals import check_clash_with_last
from loader.planning.modes.guards.unique_keys import check_key
from loader.planning.modes.incoming import INCOMING, IS_DELETE, Incoming, table_key
from loader.planning.modes.inputs import Inputs, read_inputs
from loader.planning.modes.partitions import PartitionFilter
from loader.planning.modes.scope import read_scopes
from loader.planning.modes.survey import survey


def plan(context: BatchContext) -> Planning:
    """Plans one MERGE with the user's clauses, for a batch of one delivery.

    Each `yield from` may ask the caller to run a query. A "question" is one subquery of such a query, and the
    `survey` asks many at once, beside counting repeated keys.
    """
    inputs, clauses = (yield from read_inputs(context)), context.settings.clauses
    by_source = [clause for clause in clauses if clause.when == "not_matched_by_source"]
    incoming = Incoming(inputs, table_key(inputs, matches_null=bool(by_source)), takes_deletes=False)
    whens = [_when(incoming, clause, has_absent=bool(by_source)) for clause in clauses]
    # Clauses may be meant for several rows of a key, so only a key that is known to be new is checked.
    yield from check_key(incoming, unchanged_if_unknown=True)
    check_clash_with_last(context)
    log = LogOrder(incoming)

    if by_source:
        # Such a clause acts on the rows that the file lacks, so the file stands for its whole `scope`. The
        # "brake" holds it if it would delete more of those rows than `max_delete_percent` allows.
        scopes = yield from read_scopes(inputs)
        yield from check_path_owners(incoming, scopes.key, scopes.conditions, is_whole=True)
        deletes = any(clause.then == "delete" for clause in by_source)
        brake = brake_questions(incoming, scopes, removes=[_deletes(inputs, by_source)]) if deletes else {}
        findings = yield from survey(incoming, brake | log.questions(None))
        for found in findings.answers.get("standing") or ():
            apply_brake(context, context.deliveries[0], found["current_rows"], found["removed_rows"])
        partitions = scopes.partitions
        rows = with_absent(incoming, partitions)
    else:
        partition_filter = yield from PartitionFilter.start(incoming)
        findings = yield from survey(incoming, partition_filter.questions | log.questions(None))
        partitions = yield from partition_filter.conditions(findings.answers)
        yield from check_path_owners(incoming, incoming.key, partitions)
        rows = "SELECT * FROM _winners"

    yield from log.apply(None, findings.answers)
    steps = incoming.steps | {"_winners": incoming.newest(INCOMING, repeats=findings.may_repeat)}
    on = [*incoming.key.finds(TARGET, INPUT), *partitions]
    write = sql.merge(context.target.ref, sql.with_steps(steps, rows), on, whens)
    mutating = any(clause.then != "insert" for clause in clauses)
    return Plan(Statement(write, mutating), notes=findings.notes, remarks=log.remarks)


def _when(incoming: Incoming, clause: Clause, *, has_absent: bool) -> str:
    """Writes one of the user's clauses.

    `with_absent` adds a delete for each key that the file lacks, so a `not_matched_by_source` clause becomes
    WHEN MATCHED on those deletes.
    """
    conditions = []
    if has_absent:
        conditions.append(IS_DELETE if clause.when == "not_matched_by_source" else f"NOT {IS_DELETE}")
    if clause.condition:
        conditions.append(incoming.inputs.bind(clause.condition, incoming.extras))
    kind = "NOT MATCHED" if clause.when == "not_matched" else "MATCHED"
    return sql.when(kind, conditions, _action(incoming, clause))


def _action(incoming: Incoming, clause: Clause) -> str:
    if clause.then == "delete":
        return "DELETE"
    inputs, key = incoming.inputs, incoming.key.column_names
    values = {
        inputs.target_field(name).name: inputs.bind(expression, incoming.extras)
        for name, expression in clause.assignments or ()
    }
    if clause.then == "insert":
        return sql.insert(sql.columns(INPUT, key) | values if values else incoming.inserted())
    # With no other column to set, the clause must still claim its rows from the clauses after it.
    return sql.update(values or incoming.updated() or sql.columns(TARGET, key))


def _deletes(inputs: Inputs, by_source: list[Clause]) -> str:
    """Returns the condition that the first by-source clause which fits a row deletes it."""
    arms = (
        f"WHEN {inputs.bind(clause.condition or 'TRUE')} THEN {str(clause.then == 'delete').upper()}"
        for clause in by_source
    )
    return f"CASE {' '.join(arms)} ELSE FALSE END"
