"""Validates a table's settings against its mode, and fills in the defaults that the mode implies."""

from loader.config.draft import DraftSettings
from loader.config.read_rules import BY_LOAD_JOB
from loader.config.settings.modes import MODES, Mode
from loader.config.settings.presets import preset_named
from loader.config.settings.tables import TableSettings
from loader.config.settings.values import BadRowLimit

MODES_OF_SETTING = {
    setting: modes
    for setting in TableSettings.model_fields
    if (modes := tuple(mode.name for mode in MODES.values() if setting in mode.takes))
}
_ACTIONS = {
    "matched": ("update", "delete"),
    "not_matched": ("insert",),
    "not_matched_by_source": ("update", "delete"),
}


def apply_mode_rules(table: DraftSettings[TableSettings]) -> None:
    mode = table.settings.traits
    for name, modes in MODES_OF_SETTING.items():
        if mode.name not in modes:
            table.refuse(name, f"means nothing with mode {mode.name}; it is for {', '.join(modes)}")
    for name in mode.needs:
        if not getattr(table.settings, name):
            table.fault("mode", f"mode {mode.name} needs {name}")
    if mode.needs_either and not any(getattr(table.settings, name) for name in mode.needs_either):
        table.fault("mode", f"mode {mode.name} needs {', '.join(mode.needs_either)} or both")
    if table.settings.snapshot:
        table.refuse("order_by", "cannot go with snapshot: whole deliveries are ordered, by as_of")
    _check_deletes(table, mode)
    _check_change_feed(table, mode)
    if table.settings.uses_load_jobs:
        _check_load_job(table)
    _check_clauses(table)
    if table.settings.snapshot:
        table.assume("duplicates", "reject")
    for name, value in mode.defaults(table.settings).items():
        table.assume(name, value)


def _check_deletes(table: DraftSettings[TableSettings], mode: Mode) -> None:
    """Refuses the settings about deleted rows that cannot apply, given what deletes rows in this table."""
    if table.settings.deletes_absent_rows:
        if table.settings.max_bad_rows != BadRowLimit():
            table.refuse("max_bad_rows", "must be 0 here: a row that is set aside would count as deleted")
        return
    needed = "a not_matched_by_source clause" if "clauses" in mode.takes else "snapshot: true"
    for name in ("scope", "max_delete_percent"):
        table.refuse(name, f"is about rows that a delivery lacks, so it needs {needed}")
    if not table.settings.rows_may_delete:
        table.refuse("soft_delete", "needs something that deletes: delete_when, snapshot or a change feed")


def _check_change_feed(table: DraftSettings[TableSettings], mode: Mode) -> None:
    presets = [it.read.preset for it in table.settings.files if preset_named(it.read.preset).is_feed]
    has_log = any(preset_named(preset).has_log_positions for preset in presets)
    if table.settings.feed_order != "log" and not has_log:
        table.refuse(
            "feed_order", "is for feeds with log positions, so it needs preset debezium or datastream"
        )
    if not presets:
        return
    feed = f"preset {presets[0]} is a feed of changes"
    if not mode.takes_change_feeds:
        suited = " or ".join(MODES_OF_SETTING["delete_when"])
        table.fault("mode", f"{feed}, which mode {mode.name} cannot apply. Use {suited}")
    if table.settings.snapshot:
        table.fault("snapshot", f"{feed}, so a file is no snapshot")
    if other := next((preset for preset in presets if preset != presets[0]), None):
        table.fault("files", f"{feed}, which cannot be ordered among those of preset {other}")


def _check_load_job(table: DraftSettings[TableSettings]) -> None:
    """Refuses what `engine: bigquery` cannot do, as the loader then never sees the file's rows."""
    settings = table.settings
    if settings.max_bad_rows != BadRowLimit():
        table.refuse("max_bad_rows", BY_LOAD_JOB)
    if settings.relax_required:
        table.fault("relax_required", f"relax_required {BY_LOAD_JOB}")
    if settings.key and not settings.order_by:
        if settings.duplicates == "last":
            table.refuse("duplicates", f"last {BY_LOAD_JOB}, and loses the order of lines. Add order_by")
        table.assume("duplicates", "reject")


def _check_clauses(table: DraftSettings[TableSettings]) -> None:
    catch_alls: dict[str, int] = {}
    for index, clause in enumerate(table.settings.clauses):
        when, then, at = clause.when, clause.then, ("clauses", index)
        if then not in _ACTIONS[when]:
            table.fault((*at, "then"), f"a {when} clause cannot {then}. Allowed: {', '.join(_ACTIONS[when])}")
        if when in catch_alls:
            table.fault(
                (*at, "when"),
                f"this clause is never reached: the {when} clause on line {catch_alls[when]} has no `if`, "
                "so it must be the last of its kind",
            )
        elif not clause.condition:
            catch_alls[when] = table.line_of(*at, "when").number
        if then == "delete" and clause.assignments is not None:
            table.fault((*at, "set"), "set means nothing in a clause that deletes")
        elif clause.assignments == ():
            table.fault((*at, "set"), "set is empty. Leave it out to write every column")
        elif when == "not_matched_by_source" and then == "update" and not clause.assignments:
            message = "a not_matched_by_source update needs set: there is no input row to copy"
            table.fault((*at, "then"), message)
