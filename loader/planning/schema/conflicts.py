"""Finds the changes of config that hold a table, because new rows would disagree with old ones.

Examples are another mode or key, a private column made public, and a config from before a migration. The
table's head stores a "definition", with digests of the settings that loaded its rows. `TableConfig` compares
them with the digests of today's settings, which `definition.py` makes.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from loader.config.settings.tables import TableSettings
from loader.model.columns.names import match_key
from loader.model.errors import TableHeld
from loader.model.frozen import frozen
from loader.model.values import TableRef
from loader.planning.modes.contract import BatchContext, Plan
from loader.planning.modes.guards.unique_keys import KEY_MEMORY, key_text
from loader.planning.modes.marks import layout_in
from loader.planning.schema.definition import (
    CHECK,
    COMPUTED,
    EXCLUDED,
    FORMER,
    FROM_PATH,
    PRIVATE,
    RULE,
    Definition,
    binding_settings,
    deciding_columns,
    definition_of,
    has_rules,
    named,
)

CONFIG_DIFFERS = "config_differs"


class Conflict(NamedTuple):
    """One way in which the config disagrees with the table's rows."""

    setting: str
    column: str | None
    message: str


@frozen
class TableConfig:
    """One table's settings in this process. During a deployment, other instances may have other settings."""

    table: TableRef
    settings: TableSettings

    @cached_property
    def definition(self) -> Definition:
        return definition_of(self.settings)

    def conflicts(self, stored: Definition, mode_memory: Mapping[str, str]) -> list[Conflict]:
        """Lists the reasons why this config may not write to a loaded table, one for each column or setting.

        `stored` is the definition in the table's head. `mode_memory` is what the mode noted at its last
        write, such as the key. It is only needed for a definition from an earlier release, which has no
        `RULE` entries.
        """
        today = self.definition
        changed = (
            self._changed_rules(stored)
            if has_rules(stored)
            else self._changes_since_first_batch(stored, mode_memory)
        )
        private = dict.fromkeys((*named(stored, PRIVATE), *named(stored, EXCLUDED)))
        found = [
            *map(describe_change, changed),
            *(
                Conflict(
                    "exclude", name, f"{name} has been excluded or hidden, and would now be stored as it is"
                )
                for name in private
                if PRIVATE + name not in today
            ),
            *(
                describe_change(key)
                # A setting that is back at its value from before a migration shows an outdated config.
                for key in named(stored, FORMER)
                if stored[FORMER + key] == today.get(key, "")
            ),
            *self._lost_checks(stored),
        ]
        distinct: dict[object, Conflict] = {}
        for conflict in found:
            distinct.setdefault(conflict.column or conflict.setting, conflict)
        return list(distinct.values())

    def _lost_checks(self, stored: Definition) -> Iterator[Conflict]:
        """Yields a conflict if the config lacks a stored check.

        A config from before a check was added lacks it too, so a check must be turned off by name.
        """
        names = {*(match_key(it.name) for it in self.settings.checks), *self.settings.checks_turned_off}
        renamed = {self.definition[CHECK + it] for it in named(self.definition, CHECK)}
        if lost := [
            it for it in named(stored, CHECK) if it not in names and stored[CHECK + it] not in renamed
        ]:
            lines = " and ".join(f"`{it}: none`" for it in lost)
            cause = "The config lacks a check that the table's rows have passed"
            yield Conflict("checks", None, f"{cause}. To go on without it, put {lines} under `checks`")

    def _changed_rules(self, stored: Definition) -> Iterator[str]:
        for name in dict.fromkeys((*named(stored, RULE), *named(self.definition, RULE))):
            if stored.get(RULE + name) != self.definition.get(RULE + name):
                yield name

    def _changes_since_first_batch(self, stored: Definition, mode_memory: Mapping[str, str]) -> list[str]:
        """Returns the keys that differ from a definition which an earlier release stored at the first batch.

        That release went on loading under a changed config. If it last wrote by today's key and the
        definition has another, the definition is out of date and proves nothing.
        """
        settings, today = self.settings, self.definition
        if not stored or (
            stored.get("key") != today.get("key") and mode_memory.get(KEY_MEMORY) == key_text(settings)
        ):
            return []
        keys = [*binding_settings(settings), *(COMPUTED + it for it in sorted(deciding_columns(settings)))]
        # A digest does not tell whether an expression that has gone was a hash.
        keys += [
            COMPUTED + it for it in named(stored, COMPUTED) if {COMPUTED + it, PRIVATE + it}.isdisjoint(today)
        ]
        return [key for key in keys if stored.get(key) != today.get(key)]


def describe_change(key: str) -> Conflict:
    """Describes the entry under `key`, in which two definitions differ."""
    name = key.partition(" ")[2]
    if key.startswith(COMPUTED):
        return Conflict("columns", name, f"The rows were not loaded by today's `expr` for {name}")
    if key.startswith(EXCLUDED):
        return Conflict("exclude", name, f"The rows were not loaded by today's `exclude` for {name}")
    if key.startswith(FROM_PATH):
        return Conflict(
            "path_columns", name, f"The rows were not loaded by today's `path_columns` for {name}"
        )
    return Conflict(key, None, f"`{key}` has changed since the table's rows were loaded")


def hold_if_written_otherwise(context: BatchContext, planned: Plan, last_inserted: int) -> None:
    """Holds a table whose last write used another mode, key or order than the planned one.

    A definition from an earlier release cannot show such a change. So the plan is compared with what the last
    write noted in `context.memory`: its key, and the layout of its marks, which say how new each row is.
    `last_inserted` counts that write's new rows. If they have no marks, its mode kept none.
    """
    if planned.write is None:
        return
    key, layout = context.memory.get(KEY_MEMORY), layout_in(context.memory)
    if (
        key not in (None, key_text(context.settings))
        or layout not in ("", layout_in(planned.memory))
        or (last_inserted and layout_in(planned.memory) and context.existing_marks is None)
    ):
        cause = "The table's rows were loaded by another `mode`, `key`, `scope`, `identity` or `order_by`"
        raise TableHeld(CONFIG_DIFFERS, reason_to_hold(context.target.ref, [cause]))


def reason_to_hold(table: TableRef, causes: Sequence[str]) -> str:
    return (
        f"{'. '.join(causes)}. Restore the config, and the table goes on by itself. Or apply the change to "
        f"all rows with `loader migrate {table}`, or only to later ones with "
        f"`loader migrate {table} --from-now`."
    )
