"""Compares a draft with the table, and plans the swap.

A draft has the rows that a command wants the table to have, and queries that count what it might lose. A
proposal adds their answers, for a person to approve.
"""

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from loader.loading.destination import Destination
from loader.model.columns.traits import is_protected, leaves
from loader.model.errors import ServiceError
from loader.model.frozen import frozen
from loader.model.sql.quoting import table_name
from loader.model.sql.statements import select
from loader.model.values import Counts, Row, TableSpec
from loader.planning.modes.contract import Plan, Statement
from loader.planning.schema.adapting import adapted_to_config
from loader.planning.schema.differences import Difference
from loader.replay.kept_copies import KEPT_FOR, NO_COPY, KeptCopy, copy_of, rows_to_keep
from loader.replay.past.table_past import Past
from loader.replay.requests import Change, Examples, row_text
from loader.replay.sql.row_sets import Rows
from loader.replay.swap.drafts import Draft, Refused, Risk
from loader.replay.swap.takeover import Takeover, failing_if_changed
from loader.replay.withheld import Withheld
from loader.replay.workspace.scratch import Queries, Scratch

_MOST_QUESTIONS = 4
_LONGEST_STATEMENT = 1_000_000
"""BigQuery takes 1,024K characters."""


@frozen
class Proposal:
    """A draft that has been counted against the table, and is ready to be shown or committed."""

    draft: Draft
    scratch: Scratch
    takeover: Takeover | None
    """How the table takes the change, or None if there is no table and no file makes one."""
    change: Change
    overridable: tuple[str, ...]
    """The reasons to refuse that --force overrides."""
    fatal: tuple[str, ...]
    kept: KeptCopy | None = None
    """The table that is to keep the destroyed rows for a while, or None if no copy is kept."""


def refuse_if_irreplaceable(past: Past, destination: Destination, drift: Sequence[Difference]) -> None:
    """Raises `Refused` if the table must be replaced, and that would lose something such as a row policy.

    `drift` lists how the table differs from today's config. A new type or partitioning in it may call for
    replacing. This is asked early, so that no replay is billed in vain.
    """
    if past.table and any(it.stops or it.setting == "partition_by" for it in drift):
        wanted = adapted_to_config(past.settings, past.table, past.head.memory.definition)
        extras = partial(past.scratch.queries.jobs.warehouse.extras, past.ref)
        if fatal := Takeover(destination, past.table, wanted, extras, False, "").fatal:
            raise Refused(*fatal)


def propose(draft: Draft, past: Past, destination: Destination, workspace: str, *, force: bool) -> Proposal:
    """Counts what the swap would change, lose and keep. It changes nothing itself.

    `workspace` is the id of this run, which goes into the names of helper tables. With `force`, a copy of the
    destroyed rows is planned, as it also is whenever the table must be dropped. Objections are returned with
    or without `force`, for the caller to weigh.
    """
    table, wanted, change, queries = past.table, draft.wanted, draft.change, past.scratch.queries
    if wanted is None:
        return Proposal(draft, past.scratch, None, Change(), tuple(draft.overridable), ())
    in_place = change is None or draft.write is not None
    takeover = Takeover(
        destination, table, wanted, lambda: queries.jobs.warehouse.extras(past.ref), in_place, workspace
    )
    withheld = Withheld(past.settings, past.head.memory.definition)
    counted = change if draft.changes_rows else None
    wants_copy = bool(table and change and draft.keeps_copy and (takeover.has_gap or (force and counted)))
    to_keep = rows_to_keep(takeover, change, withheld) if change and wants_copy else None
    questions = {f"risk_{at}": it.count for at, it in enumerate(draft.risks)}
    questions |= {"kept": to_keep.count()} if to_keep else {}
    counts, examples = Counts(), Examples()
    unshown = withheld.unshown_columns(table or wanted) | withheld.unshown_columns(wanted)
    if counted:
        counts, examples = counted.summary(queries.row(counted.counting()), unshown)
    answers = _answers(queries, questions)
    overridable = (*draft.overridable, *_risks_found(draft.risks, answers, counts, queries, unshown))
    kept = copy_of(to_keep, takeover) if to_keep and answers["kept"] else None
    remarks = [*draft.remarks, *takeover.remarks, *_unprotected_shadows(past, wanted)]
    if kept:
        what = "the old table" if takeover.has_gap else "what is removed or overwritten"
        remarks.append(f"For {KEPT_FOR.days} days, {what} is kept as {kept.table.ref}.")
    elif wants_copy and not to_keep:
        remarks.append(NO_COPY)
    files = sum(len(it.entry.files) for shadow in past.shadows for it in shadow.receipts if it.rows)
    schema, kept_as = tuple(takeover.schema_changes), kept.table.ref if kept else None
    shown = Change(counts, schema, tuple(remarks), files, takeover.has_gap, examples, kept_as)
    return Proposal(draft, past.scratch, takeover, shown, overridable, (*draft.fatal, *takeover.fatal), kept)


def _answers(queries: Queries, questions: Mapping[str, str]) -> Row:
    """Asks a few questions in each query, as BigQuery refuses one that is too long or has too many scans."""
    answers: dict[str, Any] = {}
    asking: dict[str, str] = {}
    for name, question in questions.items():
        if asking and (len(asking) == _MOST_QUESTIONS or len(select(asking) + question) > _LONGEST_STATEMENT):
            answers |= queries.row(select(asking))
            asking = {}
        asking[name] = question
    return {**answers, **queries.row(select(asking))} if asking else answers


def _risks_found(
    risks: Sequence[Risk], answers: Row, counts: Counts, queries: Queries, unshown: Container[str]
) -> list[str]:
    """Words the risks that apply. Several may look for one loss, so each text is reported once."""
    found: dict[str, str] = {}
    for at, risk in enumerate(risks):
        if risk.text not in found and risk.applies(answer := answers[f"risk_{at}"], counts):
            shown = queries.rows(risk.rows.some_as_text(unshown)) if risk.rows else []
            rows = "; ".join(
                row_text({name: it for name, it in row.items() if not name.startswith("_loader")})
                for row in shown
            )
            found[risk.text] = f"{risk.text.replace('{count}', f'{answer:,}')} {rows and f'{rows}.'}".strip()
    return list(found.values())


def prepare_swap(proposal: Proposal) -> Plan:
    """Makes the schema changes that precede the swap and alter no row, and returns the swap's plan.

    The plan replaces the table, or merges the change into it. It is `Plan(None)` if no row has to be written.
    """
    draft, takeover, change = proposal.draft, proposal.takeover, proposal.draft.change
    scratch, queries = proposal.scratch, proposal.scratch.queries
    if takeover is None or change is None:
        return Plan(None)
    ref, table, new = takeover.wanted.ref, takeover.table, draft.rows_at_swap or change.new
    if not takeover.merges:
        # Somebody may have begun to stream rows since the proposal. A new `Takeover` looks again.
        if fatal := replace(takeover).fatal:
            raise ServiceError("invalid", fatal[0])
        rows = new.as_columns(takeover.wanted.fields)
        if takeover.is_protected:
            _make_protected_successor(takeover, rows, queries)
        if table and not takeover.has_gap and table.clustering != takeover.clustering_meanwhile:
            queries.retrier.call(
                lambda: queries.jobs.warehouse.set_clustering(ref, takeover.clustering_meanwhile)
            )
        return takeover.replacing(rows, queries.row)
    fitted = queries.fit(takeover.wanted)
    if draft.write:
        # A new column's values are not counted, so only an unchanged table has nothing to write.
        is_unchanged = proposal.change.rows == Counts() and not proposal.change.schema
        return Plan(None if is_unchanged else Statement(draft.write(fitted), mutating=True))
    if not draft.changes_rows:
        return Plan(None)
    write = replace(change, old=Rows.of(fitted), new=new).merge_into(fitted)
    if len(write) > _LONGEST_STATEMENT:
        # The new rows are stored first, so the write must fail if somebody changes the table in between.
        guard = failing_if_changed(fitted, queries.row)
        stored = Rows.of(scratch.keep_current("result", new))
        write = f"{guard};\n{replace(change, old=Rows.of(fitted), new=stored).merge_into(fitted)}"
    return Plan(Statement(write, mutating=True))


def _make_protected_successor(takeover: Takeover, rows: Rows, queries: Queries) -> None:
    """Creates the successor with its access rules, and proves on a trial copy that COPY keeps them.

    Google promises that a copy keeps policy tags, but says nothing of other rules.
    """
    queries.run(takeover.empty_successor(rows))
    successor, trial = queries.fit(takeover.successor), takeover.destination.trial(takeover.workspace)
    queries.run(f"CREATE OR REPLACE TABLE {table_name(trial)} COPY {table_name(successor.ref)}")
    copy = queries.spec(trial)
    queries.run(f"DROP TABLE IF EXISTS {table_name(trial)}")
    kept = {path for path, it in leaves(copy.fields if copy else ()) if it.access_rules}
    if lost := [path for path, it in leaves(takeover.wanted.fields) if it.access_rules and path not in kept]:
        cause = f"BigQuery's copy of a table loses the access rules on {', '.join(lost)}"
        raise ServiceError("invalid", f"{cause}, so {takeover.wanted.ref} cannot be replaced")


def _unprotected_shadows(past: Past, wanted: TableSpec) -> list[str]:
    tables = [it.table for it in past.shadows if it.table and is_protected(*wanted.fields)]
    return [
        f"This account could not protect {it.ref}, which holds values of protected columns until this ends."
        for it in tables
        if not is_protected(*it.fields)
    ]
