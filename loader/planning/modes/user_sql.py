"""sql: one statement of the user's, in which `$input` and `$target` are tables."""

from loader.model.columns.names import match_key
from loader.model.sql.quoting import identifier, table_name
from loader.model.sql.references import BUILT_IN, Reference, names, references, substitute
from loader.model.sql.statements import INPUT, TARGET, nested, select
from loader.planning.modes.contract import BatchContext, Plan, Planning, Statement
from loader.planning.modes.guards.rivals import check_clash_with_last
from loader.planning.modes.inputs import Inputs

_ALIASES = {"input": INPUT, "target": TARGET}


def plan(context: BatchContext) -> Planning:
    """Plans the user's statement, with the staged rows in place of `$input` and the table for `$target`."""
    yield from ()  # Every mode's `plan` is a generator, though this one needs no look-up.
    check_clash_with_last(context)
    text = context.settings.sql or ""
    words = names(text)
    inserts = words[0].upper() == "INSERT"
    tables = {"input": nested(_input_query(Inputs(context), words)), "target": table_name(context.target.ref)}
    written = next(references(text))

    def replacement(reference: Reference) -> str:
        alias = _ALIASES[reference.side]
        if reference.column:
            return f"{alias}.{'*' if reference.column == '*' else identifier(reference.column)}"
        # The table of an INSERT, which is the statement's first reference, gets no alias.
        if reference.has_alias or (inserts and reference.start == written.start):
            return tables[reference.side]
        return f"{tables[reference.side]} AS {alias}"

    return Plan(Statement(substitute(text, replacement), mutating=not inserts))


def _input_query(inputs: Inputs, words: list[str]) -> str:
    """Returns the query for `$input`. It has unstored columns only if named, so that `SELECT *` fits."""
    context = inputs.context
    named = {match_key(word) for word in words}
    staged = {match_key(field.name) for field in context.inputs}
    values = {
        field.name: inputs.value(field.name).sql
        for field in context.target.fields
        if inputs.is_stored(field.name)
        and (match_key(field.name) in staged or inputs.is_computed(field.name))
    }
    others = [field.name for field in context.inputs if not inputs.is_stored(field.name)]
    values |= {name: inputs.read(name) for name in (*others, *BUILT_IN) if match_key(name) in named}
    return select(values, inputs.table, inputs.where)
