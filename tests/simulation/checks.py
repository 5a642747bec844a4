"""The promises, judged by what was uploaded and what the warehouse did, not by the loader's methods."""

import json
from collections import Counter, defaultdict
from itertools import pairwise, zip_longest
from math import inf

from loader.model.ports import CLOCK_SKEW
from loader.model.values import TableRef
from loader.planning.schema.conflicts import TableConfig
from loader.state.protocol.batches import LOADED
from loader.state.protocol.deliveries import UNDONE, Receipt, last_rounds, replaced_verdict
from loader.state.protocol.next_action import held_by_config
from loader.state.storage import codec
from loader.state.storage.table import TableState
from tests.simulation.cloud.project import TIMEOUT
from tests.simulation.witness import Broken, identity
from tests.simulation.workload import ORDERED_MODES

_UPSETS = ("crash before call", "crash after call", "stall before call", "stall after call", "freeze")
_ADDING_MODES = ("append", *ORDERED_MODES)
_CAUSES_OF_HOLD = {"permission": "permission denied", "staging_lost": "staged files expire"}


def check_no_bugs(story):
    cloud = story.cloud
    bugs = [*cloud.bugs, *(line.message for line in cloud.log if line.fields.get("code") == "internal_error")]
    bugs += (
        line.message for line in cloud.log if line.event == "history_failed" and "unexpected" in line.message
    )
    if bugs:
        raise Broken("exception", bugs[0])
    if story.people.untruths:
        raise Broken("misreported", story.people.untruths[0])


def needs_of(story):
    """A table that waits for a person keeps the rest of its group waiting."""
    needs = {it.ref: need for it in story.targets if (need := _need_of(story, it, only_stops=True))}
    if story.has_group and needs:
        return needs
    return {it.ref: need for it in story.targets if (need := _need_of(story, it))}


def _need_of(story, target, *, only_stops=False):
    """The command that the table is waiting for, if any. Nothing else may leave work undone."""
    state = TableState(story.cloud.state, target.ref, None)
    head = state.head()
    if head.hold:
        _check_hold(story, target, head.hold)
        return {"staging_lost": "rebuild", "config_differs": "insist"}.get(head.hold.code, "release")
    if story.restates and differs_from_config(story, target):
        return "insist"
    receipts = state.receipts(head.epoch)
    if (story.new_mode or target.mode) in ORDERED_MODES and receipts.open_problems():
        return "skip_stopped"
    if only_stops:
        return None
    entries = map(state.inbox.get, state.inbox.keys())
    # A request that lands after everyone has left can put back an entry. Its receipt makes it harmless.
    left = [it.file.name for it in entries if it.epoch == head.epoch and not receipts.get(it.file, it.round)]
    # So can a `skip` that is killed between its receipt and its last write to the head.
    skips = [it for it in head.skips if not receipts.get(it.entry.file, it.entry.round)]
    if left or head.batch or skips:
        raise Broken("stranded", f"nothing will wake {target.ref}, which has {left} to load, and {head}")
    return "cancel" if state.workspaces.all() else None


def differs_from_config(story, target):
    config = TableConfig(target.ref, story.cloud.revisions[-1][1].settings_of(target.ref))
    return bool(held_by_config(TableState(story.cloud.state, target.ref, None).head(), config))


def _check_hold(story, target, hold):
    caused = story.cloud.faults.struck[_CAUSES_OF_HOLD.get(hold.code)]
    poisoned = any(content and content.kind == "poison" for content in story.uploads.values())
    if hold.code == "retries_exhausted":
        caused = target.give_up_after != "24h"
    if hold.code == "config_differs":
        caused = story.has_new_config
    if not (caused or (hold.code == "statement_failed" and poisoned)):
        raise Broken("misreported", f"{target.ref} is held for no cause: {hold}")


def check_outcome(story):
    for target in story.targets:
        _Audit(story, target).check()
    if story.has_group and not story.has_regrouped:
        _check_group(story)


def _check_group(story):
    """One job applied a delivery to all tables but those that needed nothing of it, and the topic heard."""
    jobs, states = defaultdict(set), defaultdict(dict)
    for target in story.targets:
        witness, state = story.witnesses[target.ref], TableState(story.cloud.state, target.ref, None)
        for job, rows in witness.writes:
            for row in () if witness.swaps else rows:
                jobs[row[:2]].add(job.id)
        for it in last_rounds(state.receipts(state.head().epoch).all()):
            states[it.entry.file][str(target.ref)] = it.verdict
    swaps = defaultdict(set)
    for swap in (it for witness in story.witnesses.values() for it in witness.swaps):
        swaps[swap.job].add(swap.is_closed)
    if any(len(ends) > 1 for ends in swaps.values()):
        raise Broken("torn", f"only some swaps of one transaction were closed: {dict(swaps)}")
    told = defaultdict(dict)
    for _, data, attributes in story.cloud.messages:
        if attributes["event"] == "delivery_committed":
            told[json.loads(data)["generation"]][attributes["id"]] = set(json.loads(data)["tables"])
    for file, verdicts in states.items():
        loaded = {table for table, it in verdicts.items() if it.state == "loaded"}
        needless = {table for table, it in verdicts.items() if it.code in ("duplicate", "empty_folder")}
        needless &= {table for table, it in verdicts.items() if it.state == "skipped"}
        needless |= {table for table, it in verdicts.items() if it == replaced_verdict(file)}
        if len(jobs[identity(file)]) > 1 or (loaded and len(loaded | needless) < len(story.targets)):
            raise Broken("torn", f"{file.name} was applied by {jobs[identity(file)]}, and has {verdicts}")
        if all(it.code == "group" for it in verdicts.values()):
            raise Broken("stranded", f"{file.name} is stopped in each table only for another's sake")
        is_replayed = any(it.swaps for it in story.witnesses.values())
        if not is_replayed and list(told[file.generation].values()) != [loaded] * bool(loaded):
            raise Broken("misreported", f"the topic heard {told[file.generation]} of {file.name} in {loaded}")


def _overtakings(entries, position):
    """For entries in the order applied: each with the one just before it, and an older one after it."""
    for place, (previous, entry) in enumerate(pairwise(entries), start=2):
        for later in entries[place:]:
            if position(*identity(later.file)) < position(*identity(entry.file)):
                yield previous, entry, later


class _Audit:
    """One table, at the end."""

    def __init__(self, story, target):
        self._story, self._target, self._cloud = story, target, story.cloud
        self._witness = witness = story.witnesses[target.ref]
        self._modes = {target.mode, story.new_mode}
        """Those in which the table may have been loaded."""
        self._rows_as_applied = witness.rows
        self._applied = defaultdict(list)
        """By delivery, each job that applied it and the rows that it applied."""
        for job, rows in witness.writes:
            by_delivery = defaultdict(list)
            for row in rows:
                by_delivery[row[:2]].append(row)
            for delivery, own in by_delivery.items():
                self._applied[delivery].append((job, sorted(own)))

        store = self._cloud.state
        self._stored = {
            key: codec.load(store, key, Receipt)
            for epoch in witness.epochs
            for key in store.keys(f"receipts/{target.ref}/{epoch}/")
        }
        self._receipts = defaultdict(list)
        """Those of the table's present epoch."""
        for key in store.keys(f"receipts/{target.ref}/{TableState(store, target.ref, None).head().epoch}/"):
            receipt = self._stored.get(key) or codec.load(store, key, Receipt)
            self._receipts[identity(receipt.entry.file)].append(receipt)
        self._rows = sorted(self._rows_as_applied)
        self._loaded_contents = {(row.file, row.src) for row in self._rows}

    def check(self):
        for file, content in self._story.uploads.items():
            if not (self._target.folders and content) and self._is_wanted(file):
                self._check_delivery(file)
        repeated = [row for row, count in Counter(row[2:] for row in self._rows).items() if count > 1]
        if repeated and self._witness.mode == "append":
            raise Broken("doubled", f"the same name and bytes were appended twice: {repeated[0]}")
        adds_up = self._target.mode in _ADDING_MODES and self._witness.mode == self._target.mode
        if self._target.resent == "replace":
            self._check_one_upload_a_name()
        if self._target.resent == "none" and adds_up and not self._story.people.has_forced:
            self._check_one_upload_a_name()
            dated_rows = Counter((self._target.date_of(row.delivery), row[3:]) for row in self._rows)
            if repeated := [row for row, count in dated_rows.items() if count > 1]:
                raise Broken("doubled", f"the same bytes were applied twice: {repeated[0]}")
        self._witness.check_table()
        if self._witness.broken:
            raise self._witness.broken
        # After a swap, the log does not say which application a line belongs to.
        if self._target.mode in ORDERED_MODES and not self._witness.swaps:
            self._check_order()
        self._check_messages()
        self._check_swap_messages()

    def _has_other_upload(self, file, *, of_name):
        """Whether the table has held other bytes under the file's name, or its bytes under another."""
        src = self._story.uploads[file].src
        same = ((name == file.name, other == src) for name, other in self._witness.ever_loaded)
        return (of_name, not of_name) in same

    def _check_one_upload_a_name(self):
        for name, count in Counter(name for name, _ in self._loaded_contents).items():
            if count > 1:
                raise Broken("doubled", f"the table holds {count} different uploads of {name}")

    def _has_newer(self, file):
        position = self._target.position
        return any(position(*row[:2]) > position(*identity(file)) for row in self._rows)

    def _is_wanted(self, file):
        return self._target.folders or file.name.startswith(self._target.files.partition("*")[0])

    def _is_live(self, file):
        return self._cloud.landing.stat(file.bucket, file.name) == file

    def _check_delivery(self, file):
        applied = self._applied[identity(file)]
        receipts = sorted(self._receipts[identity(file)], key=lambda receipt: receipt.entry.round)
        if len(applied) > 1:
            raise Broken("doubled", f"{file.name} was applied by {[job.id for job, _ in applied]}")
        # A rebuild or a sweep can only find what is still in the bucket.
        unfindable = self._witness.has_seen("rebuild") or file in self._story.unannounced
        if not receipts and (self._is_live(file) or not unfindable):
            raise Broken("lost", f"{file.name} has no receipt")
        if applied and not (receipts and receipts[-1].verdict.state == "loaded"):
            raise Broken("misreported", f"{file.name} was applied, and has {[it.verdict for it in receipts]}")
        self._check_undoing(file, receipts)
        if receipts and self._target.owners:
            self._check_owner(file, receipts[-1])
        for receipt, following in zip_longest(receipts, receipts[1:]):
            if receipt.verdict.state == "loaded":
                if not following:  # An undo or a migration has otherwise taken it back.
                    self._check_loaded(file, receipt, applied)
            elif not self._has_cause(file, receipt):
                raise Broken("misreported", f"{file.name} has no cause for {receipt.verdict}")

    def _check_owner(self, file, last):
        owners = self._cloud.bigquery.engine.contents(TableRef.parse(self._target.owners))
        has_owner = any(row[2] == self._story.uploads[file].src for row in owners)
        if last.verdict.state == "loaded" and not (has_owner or last.entry.force):
            raise Broken("wrong rows", f"{file.name} was loaded without its owner")
        if (last.verdict.state, last.verdict.code) == ("held", "check_failed") and has_owner:
            raise Broken("stranded", f"{file.name} is still held, though its owner has come")

    def _check_undoing(self, file, receipts):
        said = sum(it.verdict.code == UNDONE and it.entry.round > 0 for it in receipts)
        said += sum(
            one.verdict == LOADED and (it.verdict.is_problem or it.verdict.is_repeat)
            for one, it in pairwise(receipts)
        )
        if said != self._witness.taken_back[identity(file)]:
            raise Broken("misreported", f"{file.name} has {said} receipts that say undone, which is untrue")
        is_back = identity(file) in self._witness.ever_taken_back and self._applied[identity(file)]
        # A rebuild forgets an upload that has been overwritten, and a late event then finds it new.
        is_forgotten = self._witness.has_seen("rebuild") and not self._is_live(file)
        if is_back and not is_forgotten and file.name not in self._story.people.brought_back:
            raise Broken("doubled", f"{file.name} was taken back, and came again without a retry")

    def _check_loaded(self, file, receipt, applied):
        if not applied:
            if receipt.notes.get("superseded") and self._has_newer(file):
                return
            raise Broken("lost", f"{file.name} has a receipt that says loaded, and was never applied")
        [(job, rows)] = applied
        parts, taken = self._story.parts_of(file), {row.file for row in rows}
        if receipt.entry.force and receipt.entry.parts:
            parts = {part: self._story.uploads[part] for part in receipt.entry.parts}
        if "append" in self._modes:
            earlier = {it for it in parts if (it.name, parts[it].src) in self._loaded_contents}
            parts = {it: content for it, content in parts.items() if it.name in taken or it not in earlier}
        if sorted(row[4:] for row in rows) != sorted(row for it in parts.values() for row in it.rows):
            raise Broken("lost", f"{file.name} was not applied whole: {rows}")
        bad_rows = sum(content.kind == "bad" for content in parts.values())
        is_its_job = (
            job is None
            or self._witness.has_seen("migrate")
            or (receipt.counts == job.counts and job.id in receipt.job_ids)
        )
        if (receipt.rows, receipt.bad_rows) != (len(rows), bad_rows) or not is_its_job:
            raise Broken("misreported", f"{file.name} was applied by {job}, and has {receipt}")
        if not all(self._cloud.state.get(key) for key in receipt.bad_row_keys):
            raise Broken("lost", f"the bad rows of {file.name} are gone")

    def _has_cause(self, file, receipt):
        parts = {it: self._story.uploads[it] for it in receipt.entry.parts or self._story.parts_of(file)}
        kinds = {content.kind for content in parts.values()}
        match receipt.verdict.code:
            case "group":
                return self._story.has_group
            case "bad_rows":
                return "bad" in kinds
            case "mixed_files":
                return "wide" in kinds and len(kinds) > 1
            case "likely_rename":
                # An instance with the old config takes the new one's computed column for one of the files'.
                return "wide" in kinds and self._story.has_new_config
            case "statement_failed":
                return "poison" in kinds
            case "check_failed" if receipt.verdict.state == "held":
                return self._target.owners and not receipt.entry.force
            case "check_failed":
                # A swap may bring to light a debt that a newer row had hidden.
                others = self._story.uploads.values() if self._witness.swaps else ()
                return "debt" in kinds or any(it and it.kind == "debt" for it in others)
            case "delete_brake":
                return "replace" in self._modes and not receipt.entry.force
            case "out_of_order":
                is_late = (
                    self._has_newer(file) or self._witness.ever_taken_back or len(self._witness.epochs) > 1
                )
                return self._modes.intersection(ORDERED_MODES) and self._target.dated and is_late
            case "too_heavy":
                return "deadly" in kinds or self._could_seem_heavy(file)
            case "overwritten" | "superseded":
                return not self._is_live(file)
            case "outdated":
                is_replaced = self._has_newer(file) or self._witness.ever_taken_back
                return "replace" in self._modes and is_replaced and not self._is_live(file)
            case "files_after_marker":
                return len(self._story.parts_of(file)) < len(
                    [it for it in self._story.uploads.values() if it]
                )
            case "duplicate" if receipt.verdict.state == "held":
                return self._target.resent != "add" and self._has_other_upload(file, of_name=False)
            case "duplicate":
                return all(self._was_loaded(it, content, receipt) for it, content in parts.items())
            case "undone":
                is_resent = self._target.resent == "replace" and not self._is_live(file)
                people = self._story.people
                return is_resent or people.has_corrected or identity(file) in people.undone
            case "resent" if self._target.resent == "none":
                may_correct = self._modes.intersection(_ADDING_MODES) or self._target.dated
                is_ambiguous = may_correct and self._has_other_upload(file, of_name=True)
                return is_ambiguous or receipt.entry.is_correction
            case "resent":
                return self._target.resent == "replace" and (
                    self._story.people.has_cancelled or self._could_not_replace()
                )
            case "skipped":
                return file.name in self._story.people.skipped
        return False

    def _has_lost_whole(self, file, content):
        """Whether an upload of the same name and bytes was loaded, and had no row that was new enough."""
        same = (it for it, other in self._story.uploads.items() if (it.name, other) == (file.name, content))
        receipts = (receipt for it in same for receipt in self._receipts.get(identity(it), ()))
        return any(it.verdict.state == "loaded" and it.notes.get("superseded") for it in receipts)

    def _was_loaded(self, file, content, receipt):
        """Whether the table holds the same, or held it until a later undo or until a rebuild forgot it."""
        if (file.name, content.src) in self._loaded_contents:
            return True
        if self._has_lost_whole(file, content):
            return True
        is_replayed = any(self._stored.get(key) == receipt for key in self._witness.replayed_receipts)
        if is_replayed and not self._is_live(file):
            return (file.name, content.src) in self._witness.ever_loaded
        return any(
            (it.verdict.code == UNDONE or identity(it.entry.file) in self._witness.ever_taken_back)
            and (it.entry.file.name, self._story.uploads[it.entry.file]) == (file.name, content)
            and (is_replayed or it.finished > receipt.finished - CLOCK_SKEW)
            for receipts in self._receipts.values()
            for it in receipts
        )

    def _could_not_replace(self):
        """A file that is needed is gone or no longer loads, the config has changed, a call was refused, or
        another writer has changed rows.
        """
        story, faults = self._story, self._cloud.faults.struck
        is_upset = faults["permission denied"] or sum(faults[kind] for kind in _UPSETS) >= 3
        is_impatient = self._target.give_up_after != "24h"
        may_lack_files = story.has_lost_files or not self._cloud.landing.versioning
        may_conflict = self._witness.others.has_written
        return may_lack_files or story.has_new_config or is_upset or is_impatient or may_conflict

    def _could_seem_heavy(self, file):
        """It is too slow, or whoever read it died or stalled again and again for another reason."""
        cloud = self._cloud
        upsets = sum(cloud.faults.struck[kind] for kind in _UPSETS)
        shares_instances = cloud.deadly and len(self._story.targets) > 1
        return cloud.reading_seconds.get(file.name, 0) > TIMEOUT or upsets >= 3 or shares_instances

    def _check_order(self):
        """A delivery may overtake an older one only if that one was recorded late or was retried, or if it
        has the name of a stopped file, which lets it through a pause.

        A batch is picked after the one before it has closed. It therefore sees every delivery that was
        recorded before that earlier batch was logged as loaded.
        """
        first_logged = {}
        for number, line in enumerate(self._cloud.log):
            if line.fields.get("table") == str(self._target.ref):
                first_logged.setdefault((line.event, line.fields.get("generation")), number)
        applied = [self._receipts[it][-1] for it in dict.fromkeys(row[:2] for row in self._rows_as_applied)]
        receipts = (receipt for receipts in self._receipts.values() for receipt in receipts)
        stopped = {it.entry.file.name for it in receipts if it.verdict.state in ("rejected", "held")}
        entries = [receipt.entry for receipt in applied]
        for previous, overtaking, overtaken in _overtakings(entries, self._target.position):
            recorded = first_logged.get(("file_recorded", overtaken.file.generation), inf)
            was_queued = recorded < first_logged["file_loaded", previous.file.generation]
            if was_queued and overtaken.round == 0 and overtaking.file.name not in stopped:
                raise Broken("misordered", f"{overtaking.file.name} was applied before {overtaken.file.name}")

    def _check_messages(self):
        """The topic hears of each outcome at least once, and of none that has no receipt."""
        told = set()
        for _, data, attributes in self._cloud.messages:
            if attributes["table"] == str(self._target.ref) and attributes["event"].startswith(
                ("batch_", "file_")
            ):
                message = json.loads(data)
                files = message.get("files", [message])
                told.update((attributes["event"], file["generation"], attributes["id"]) for file in files)
        heard = Counter(message[:2] for message in told)
        events = {"loaded": "batch_committed", "rejected": "file_rejected", "held": "file_held"}
        # A rebuild may take the place of a stuck batch, whose messages may or may not have been sent.
        unsure = (*self._witness.replayed_receipts, *self._witness.cut_off_receipts)
        receipts = (it for key, it in self._stored.items() if key not in unsure)
        kept = Counter(
            (events[it.verdict.state], it.entry.file.generation)
            for it in receipts
            if it.verdict.state in events
        )
        if kept - heard or (heard - kept and not self._witness.has_seen("rebuild")):
            raise Broken("misreported", f"the topic heard {dict(heard)}, and the receipts say {dict(kept)}")

    def _check_swap_messages(self):
        """The topic hears of each swap that ended, and of how many rows it gained."""
        heard = {}
        for _, data, attributes in self._cloud.messages:
            if (attributes["table"], attributes["event"]) == (str(self._target.ref), "table_restated"):
                message = json.loads(data)
                heard[message["batch"]] = message["added"] - message["removed"]
        swaps = self._witness.swaps
        happened = {it.batch: it.rows_gained for it in swaps if it.is_closed or it.batch in heard}
        if self._witness.others.has_written or not self._witness.knew_all_rows:
            heard, happened = set(heard), set(happened)
        if heard != happened:
            raise Broken("misreported", f"the topic heard of the swaps {heard}, and there were {happened}")
