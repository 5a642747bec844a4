"""Stops a delivery whose columns are not those that its table expects.

The file may lack a column that the key or an expression needs, bring one that the loader fills itself, or
seem to have renamed one. A column that is merely new or absent is no fault: `evolution.py` handles those.
"""

from collections.abc import Iterator
from dataclasses import replace

from loader.model.columns.names import match_key
from loader.model.columns.types import TIME_TYPES
from loader.model.errors import Held, Rejected
from loader.model.faults import FORCE, Fault, Remedy
from loader.model.wording import listed
from loader.planning.schema.header_symbols import check_symbols
from loader.planning.schema.inputs import ReadReport
from loader.planning.schema.known_columns import KnownColumns
from loader.planning.schema.private_renames import check_private_names
from loader.planning.schema.renames import check_rename

_HIDDEN_NAMES = "only unknown names, left out here as they may be the values of excluded columns"


def check_expected_columns(known: KnownColumns, report: ReadReport, force: bool) -> None:
    """Raises `Rejected` or `Held` if the columns that the reader reports do not suit the table.

    `force`, from a forced retry, skips the checks for renamed columns, and no others.
    """
    names = {match_key(column.field.name): column.field.name for column in report.columns}
    new = {key: name for key, name in names.items() if key not in known.inputs}
    for key, (setting, column) in known.own.items():
        if key in new:
            orders = [Remedy("If it says when a row changed", adds={"order_by": [new[key]]})]
            raise Rejected(
                "own_column",
                f"It has a column {new[key]}",
                Remedy("To keep both", asks={setting: "another name"}),
                Remedy("To leave the file's out", adds={"exclude": [new[key]]}),
                *orders * (setting == "history.from"),
                detail=f", but the loader fills {column} as {setting}",
            )
    if not report.rows:
        return
    missing = {match_key(name): name for name in report.missing}
    present = listed([name for name in report.order if match_key(name) not in known.path]) or "no columns"
    expected = {key: name for key, name in missing.items() if _is_expected(known, key)}
    if _shares_no_column(known, report) and known.excluded:
        # The header may be a row of data, so the message must not quote it.
        present = _HIDDEN_NAMES
    if faults := list(_lacking_named_columns(known, report, missing, present)):
        raise Rejected.of(faults)
    if known.settings.missing_columns == "reject" and expected:
        raise Rejected(
            "missing_column",
            f"It lacks {listed(list(expected.values()))}",
            "Send it with every column",
            Remedy("If files may lack columns", {"missing_columns": None}),
            detail=f", and missing_columns is reject. It has {present}",
        )
    if not force:
        _check_names(known, report, expected, present)
    _check_required(known, expected, present)


def _check_names(known: KnownColumns, report: ReadReport, expected: dict[str, str], present: str) -> None:
    """Holds a file whose columns seem renamed. `expected` are those that it lacks and should have."""
    is_foreign = _shares_no_column(known, report)
    # A file may lack a table's only declared column, but it should not lack all of several.
    if is_foreign and (len(expected) > 1 or (expected and known.existing and known.excluded)):
        raise Held(
            "likely_rename",
            f"It has none of {listed(list(expected.values()))}",
            Remedy("If its first row is data", {"read.header": False}),
            "If the columns were renamed, give them `aliases` under `columns`",
            Remedy("If the file is right as it is", command=FORCE),
            detail=f". It has {present}",
        )
    check_private_names(known, report, hides_names=is_foreign)
    check_symbols(known, report)
    if report.tabular:
        check_rename(known, report, expected)
        _check_history_names(known, expected)


def _shares_no_column(known: KnownColumns, report: ReadReport) -> bool:
    wanted = known.inputs.keys() - known.path.keys()
    brought = {*map(match_key, report.order), *(match_key(header) for header, _ in report.headers)}
    return report.tabular and bool(wanted) and brought.isdisjoint(wanted | known.excluded)


def _is_expected(known: KnownColumns, key: str) -> bool:
    """Returns whether files should bring the column, as neither the table nor a clause fills it."""
    field = known.table.get(key) or known.declared.get(key)
    if key in known.blank and field is None:
        return False
    return not (field and field.default) and (key not in known.assigned or key in known.read)


def _lacking_named_columns(
    known: KnownColumns, report: ReadReport, missing: dict[str, str], present: str
) -> Iterator[Fault]:
    """Yields a fault for each column that a setting needs, and that the file lacks or has no value for."""
    brought = set(map(match_key, report.order))
    for column in report.columns:
        key, name = match_key(column.field.name), column.field.name
        role = None if key in known.computed else known.matching.get(key) or known.ordering.get(key)
        # The full load of a change feed does not have the order_by columns.
        may_lack = role is None or (role[0] == "order_by" and known.settings.is_change_feed)
        never_met = column.typing == "unseen" and key not in brought
        use = known.read.get(key) or known.needed.get(key)
        declare = Remedy("If the name is right", asks={f"columns.{name}.type": "its type"})
        if role and (key in missing or never_met) and not may_lack:
            alias = Remedy(f"If one of those is {name}", asks={f"columns.{name}.aliases": "a list with it"})
            yield _lacks(name, f", which {role[0]} needs. It has {present}", alias)
        elif column.typing != "unseen":
            continue
        elif role and key in known.ordering:
            detail = f", which {role[0]} needs, so its type is unknown"
            yield Fault("missing_column", f"No row has a value for {name}", (declare,), detail)
        elif use and key in missing and (key in known.computed or key not in known.columns):
            declare = replace(declare, words="If files may lack the column")
            yield _lacks(name, f", which {use[0]} needs. It has {present}", Remedy("Check the name"), declare)


def _lacks(names: str, detail: str, *remedies: Remedy) -> Fault:
    return Fault("missing_column", f"It lacks {names}", remedies, detail)


def _check_history_names(known: KnownColumns, missing: dict[str, str]) -> None:
    """Keeps a table whose history columns have other names from getting a second set of them."""
    bounds = ("history.from", "history.to")
    absent = [
        name for key, (setting, name) in known.own.items() if setting in bounds and key not in known.table
    ]
    times = [
        name for key, name in missing.items() if key in known.table and known.table[key].type in TIME_TYPES
    ]
    if absent and times:
        raise Held(
            "likely_rename",
            f"It lacks {listed(times)}",
            Remedy("If the table keeps its history there", asks={"history": "the names of those columns"}),
            Remedy("If not", command=FORCE),
            detail=f", which the table has, and the table lacks {listed(absent)}",
        )


def _check_required(known: KnownColumns, missing: dict[str, str], present: str) -> None:
    """Rejects a file that lacks a REQUIRED column."""
    settings = known.settings
    if settings.relax_required:
        return
    keeps = settings.traits.keeps_missing_values and settings.missing_columns == "keep"
    if keeps or settings.traits.writes_by_user_sql:
        # A row that is not inserted needs no value, and a REQUIRED column of the table refuses the others.
        missing = {key: name for key, name in missing.items() if known.is_required_by_config_alone(key)}
    required = [
        name
        for key, name in missing.items()
        if known.is_required(key) or (key in known.table and known.table[key].mode == "REQUIRED")
    ]
    if required:
        remedies = Remedy("Send it with every column"), Remedy("To allow NULL", {"relax_required": True})
        raise Rejected.of([_lacks(listed(required), f", which is REQUIRED. It has {present}", *remedies)])
