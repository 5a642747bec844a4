"""Validates what ties the config's tables to each other: groups, and `references` checks.

A table with a `references` check waits for the table that it refers to. So references must not lead in a
circle, whether among tables or through a group, whose tables all wait for each other.
"""

from collections.abc import Iterator, Mapping

from loader.config.settings.checks import Check
from loader.config.settings.tables import TableSettings
from loader.model.patterns.table_names import outline, without_project
from loader.model.patterns.templates import parse_template

MOST_IN_GROUP = 20

Entries = Mapping[str, TableSettings]
"""The config's `tables`. An entry's name is a table, or a template such as `{tenant}.orders`."""


def entry_of(table: str, entries: Entries, project: str | None) -> str | None:
    """Returns the name of the entry that loads a table. The entry with the most literal name wins."""
    wanted = without_project(table, project)
    ranked = sorted(entries, key=lambda name: ("{" in name, -len(outline(name).replace("*", ""))))
    return next((name for name in ranked if _names_table(without_project(name, project), wanted)), None)


def _names_table(entry: str, table: str) -> bool:
    return any(parse_template(entry).readings(table)) if "{" in entry else entry == table


def _references(name: str, entries: Entries, project: str | None) -> list[tuple[Check, str]]:
    """Returns the entry's `references` checks that refer to a table of the config, each with its entry."""
    return [
        (check, other)
        for check in entries[name].checks
        if check.references and (other := entry_of(check.references.table, entries, project))
    ]


def group_faults(entries: Entries, project: str | None) -> Iterator[tuple[str, str]]:
    """Yields the name of each entry whose `group` cannot work, and a message that says why."""

    def referenced(name: str) -> set[str]:
        return {other for _, other in _references(name, entries, project)}

    def members(name: str) -> list[str]:
        return [it for it in entries if it == name or entries[it].group == (entries[name].group or "")]

    for name in (name for name, table in entries.items() if table.group):
        group = members(name)
        if "{" in name:
            yield name, "a table whose name has captures cannot be in a group. List each table by its name"
        if group.index(name) == MOST_IN_GROUP:
            yield name, f"a group may have {MOST_IN_GROUP} tables, and this has {len(group)}. Split it"
        # The list grows while it is walked, until it holds every table that the group waits for.
        awaited = sorted(referenced(name).difference(group))
        for other in awaited:
            following = {it for member in members(other) for it in referenced(member)}
            if following.intersection(group):
                problem = f"the group's checks wait for {other}, whose own wait for the group"
                yield name, f"{problem}. Put it in the group"
                break
            awaited += sorted(following.difference(awaited))


def reference_cycles(entries: Entries, project: str | None) -> Iterator[tuple[str, Check, str]]:
    """Yields each `references` check that leads back to its own table, with its entry and a message."""
    references = {name: _references(name, entries, project) for name in entries}
    for name, own in references.items():
        for check, first in own:
            # The search goes breadth first, so that the message shows the shortest cycle.
            paths, seen = [[name, first]], {first}
            for path in paths:
                if path[-1] == name:
                    advice = "so no table's files could go first. Use a result check for one of them"
                    yield name, check, f"the references form a cycle ({' -> '.join(path)}), {advice}"
                    break
                following = {other for _, other in references[path[-1]]} - seen
                paths += [[*path, other] for other in sorted(following)]
                seen |= following
