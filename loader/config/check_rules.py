"""Validates the `checks` of one table: each has exactly one kind, and an `on_fail` that suits it."""

from collections.abc import Iterator

from loader.config.draft import DraftSettings
from loader.config.read_rules import BY_LOAD_JOB
from loader.config.settings.checks import KINDS, Check
from loader.config.settings.nodes import find, pairs_of
from loader.config.settings.tables import TableSettings
from loader.model.columns.names import match_key


def apply_check_rules(table: DraftSettings[TableSettings]) -> None:
    for check in table.settings.checks:
        for setting, problem in _problems(check, table.settings):
            table.fault(("checks", check.name, setting), f"checks: {check.name}: {problem}")
    written = {match_key(key.text) for key, _ in pairs_of(find(table.node, "checks")[1])}
    if turned_off := written.difference(match_key(it.name) for it in table.settings.checks):
        table.update(checks_turned_off=tuple(sorted(turned_off)))


def _problems(check: Check, settings: TableSettings) -> Iterator[tuple[str, str]]:
    """Yields the setting at fault, and a message, for each thing that is wrong with the check."""
    if not check.kinds:
        yield "", f"give it one of {', '.join(KINDS)}"
    elif len(check.kinds) > 1:
        yield check.kinds[1], f"it has {' and '.join(check.kinds)}. Make each a check of its own"
    if check.references and len(check.references.to or check.columns) != len(check.columns):
        yield "references", "`columns` and `to` must name as many columns as each other"
    if check.result and settings.resent == "replace":
        yield "result", "result cannot judge an upload that replaces another. Use `resent: hold`"
    if check.on_fail != "set_aside":
        return
    if not (check.row or check.references):
        yield "on_fail", "set_aside is for row and references, as the other checks judge a whole delivery"
    elif settings.deletes_absent_rows:
        yield "on_fail", "set_aside cannot be used here: a row that is set aside would count as deleted"
    elif settings.uses_load_jobs:
        yield "on_fail", f"set_aside {BY_LOAD_JOB}"
