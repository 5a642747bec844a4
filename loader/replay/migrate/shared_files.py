"""Finds the deliveries that have a file in common, for a migration from, to or within `append`.

A folder's second marker delivers the first one's files again, and two manifests may list one file. A mode
that only adds rows takes such a file once, and records it under one of those deliveries. Every other mode
takes and records it with each.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property

from loader.config.settings.tables import TableSettings
from loader.model.frozen import frozen
from loader.replay.past.ledger_reader import Recorded
from loader.state.protocol.deliveries import Receipt, content_id

TAKEN_ONCE = "several deliveries have the same file, which only one of the two modes takes once"


@frozen
class SharedFiles:
    today: TableSettings
    receipts: Sequence[Receipt]
    """Those of the loaded deliveries that are to be replayed."""

    @cached_property
    def sharers(self) -> dict[str, Receipt]:
        """The replayed deliveries that have a file of another, by their ids."""
        uses = Counter(content_id(file) for it in self.receipts for file in it.entry.files)
        return {
            it.entry.id: it
            for it in self.receipts
            if any(uses[content_id(file)] > 1 for file in it.entry.files)
        }

    def is_recorded_otherwise(self, receipt: Receipt, recorded: Recorded | None) -> bool:
        """True if today's mode would take other files of this delivery than the ledger has for it.

        `recorded` is None if the ledger has no row of it, as when all its files had come with others.
        """
        if receipt.entry.id not in self.sharers:
            return False
        took_once = recorded is None or recorded.rules.settings(self.today).traits.only_adds_rows
        return took_once != self.today.traits.only_adds_rows and bool(recorded or not receipt.staged_rows)

    def with_all_sharers(
        self, needed: list[Receipt], preferred: list[Receipt], gone: Callable[[list[Receipt]], list[Receipt]]
    ) -> tuple[list[Receipt], list[Receipt]]:
        """Adjusts the deliveries that must be read, and those to read if their files are not `gone`.

        If today's mode takes a file once, either all sharers are read or none is. One that was read alone
        would bring a file whose rows the ledger also has under another.
        """
        if not self.today.traits.only_adds_rows:
            return needed, preferred
        sharers = list(self.sharers.values())
        only_needed, only_preferred = (
            [it for it in some if it.entry.id not in self.sharers] for some in (needed, preferred)
        )
        if only_needed != needed:
            return [*only_needed, *sharers], only_preferred
        are_read = only_preferred != preferred and not gone(sharers)
        return needed, [*only_preferred, *sharers] if are_read else only_preferred
