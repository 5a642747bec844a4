"""What people type, carried out by the commands' own code."""

from contextlib import suppress
from functools import partial

from loader.app.loading import Loading
from loader.app.session import Session
from loader.cli.replay.running import Restatements, rebuild_from, upload_to_undo
from loader.intake.places import Place
from loader.model.errors import ConfigError
from loader.replay.requests import Erase, Migrate, Undo
from tests.simulation.cloud.project import BUCKET
from tests.simulation.witness import identity
from tests.simulation.workload import ERASED


class People:
    def __init__(self, cloud, uploads, witnesses):
        self.skipped, self.brought_back = set(), set()
        """The names that somebody tried to skip, and to retry."""
        self.undone = set()
        """The deliveries that somebody tried to undo."""
        self.has_forced = self.has_cancelled = self.has_corrected = False
        self.answers = []
        """Each undo, migration and rebuild that ran to its end, and the state in which it ended."""
        self.untruths = []
        self._cloud, self._uploads, self._witnesses = cloud, uploads, witnesses

    def run(self, invocation, ref):
        tables = {
            it.table
            for it in invocation.recorder.record_new(invocation.landing.wanted_files(BUCKET))
            if it.table
        }
        self._attend(invocation, *tables, ref)

    def retry_file(self, invocation, ref):
        tables = {ref}
        if places := self._stopped(invocation, ref):
            stories = Session(invocation).files.stories_of(self._cloud.random.choice(places))
            # What a command has read may be out of date by the time that it acts.
            invocation.time.sleep(self._cloud.random.choice((0, 0, 10, 60)))
            force = self._cloud.random.random() < 0.5
            self._note_retry(stories[0].delivery.name, force)
            tables.update(Session(invocation).retries.retry_file(stories, force=force))
        for table in sorted(tables, key=str):
            self._attend_later(table, 0)

    def retry_table(self, invocation, ref):
        Session(invocation).retries.retry_table(ref, force=False)
        self._attend_later(ref, 0)

    def retry_as_correction(self, invocation, ref):
        self.has_corrected = True
        Session(invocation).retries.retry_table(ref, replaces=True)
        self._attend_later(ref, 0)

    def release(self, invocation, ref):
        invocation.orders.go_on(ref)
        self._attend(invocation, ref)

    def skip_any(self, invocation, ref):
        if self._uploads:
            self._skip(invocation, Place(BUCKET, self._cloud.random.choice(list(self._uploads)[-3:]).name))
        self._attend(invocation, *self._taking_files_of(invocation, ref))

    def skip_stopped(self, invocation, ref):
        for place in self._stopped(invocation, ref):
            self._skip(invocation, place)
        self._attend(invocation, *self._taking_files_of(invocation, ref))

    def undo(self, invocation, ref, upload, *, force=False, **manner):
        self._attend(invocation, ref)
        place = Place(BUCKET, upload.name)
        stories, group = Session(invocation).files.stories_of(place), invocation.router.group_of(ref)
        found = {
            it.table: upload_to_undo(place, upload.generation, it) for it in stories if it.table in group
        }
        if requests := {table: Undo((it,), force=force) for table, it in found.items() if it}:
            self.undone.add(identity(upload))
            again = partial(self.undo, ref=ref, upload=upload, force=force)
            self._restate_all(invocation, requests, again, **manner)

    def retry_undone(self, invocation, ref, upload):
        session = Session(invocation)
        self._note_retry(upload.name, force=False)
        tables = session.retries.retry_file(session.files.stories_of(Place(BUCKET, upload.name)))
        for table in sorted({ref, *tables}, key=str):
            self._attend_later(table, 0)

    def migrate(self, invocation, ref, *, force=False, **manner):
        self._restate(invocation, ref, Migrate(force), partial(self.migrate, ref=ref, force=force), **manner)

    def insist(self, invocation, ref):
        """Deals with a table that is held as its config has changed."""
        self.migrate(invocation, ref, force=True)
        self.release(invocation, ref)

    def erase(self, invocation, ref, *, force=False, **manner):
        request = Erase({"id": str(ERASED)})
        self._restate(invocation, ref, request, partial(self.erase, ref=ref), **manner)

    def rebuild(self, invocation, ref, *, force=True, **manner):
        landing = invocation.landing
        request = rebuild_from(
            invocation.state.table(ref), landing, landing.wanted_files(BUCKET), force=force
        )
        if request.files:
            self._restate(invocation, ref, request, partial(self.rebuild, ref=ref, force=force), **manner)

    def cancel(self, invocation, ref):
        self.has_cancelled = True
        found = Session(invocation).cancel(ref)
        self.answers += [("cancel", state) for state, commands in found.items() if commands]
        self._attend(invocation, ref)

    def _restate(self, invocation, ref, request, again, **manner):
        self._restate_all(invocation, {ref: request}, again, **manner)

    def _restate_all(self, invocation, requests, again, *, approves=True, meanwhile=lambda: None):
        ref, request = next(iter(requests.items()))

        def approve(results):
            meanwhile()
            invocation.time.sleep(self._cloud.random.choice((0, 0, 5, 90)))  # The person reads the question.
            return approves

        self.has_forced |= request.force
        had_table = self._cloud.bigquery.engine.table(ref) is not None
        result = Restatements(Loading(invocation).restater, invocation.time).carry_out(requests, approve)[ref]
        self.answers.append((request.name, result.state))
        if result.state == "done" and not self._has_happened(ref, request, had_table):
            self.untruths.append(f"the {request.name} of {ref} said that it was done")
        if result.state == "stopped" and result.stop.until and not result.is_committed:
            self._cloud.command(again, self._seconds_until(invocation, result.stop.until))
        self._attend_later(ref, 0)

    def _has_happened(self, ref, request, had_table):
        witness = self._witnesses[ref]
        if isinstance(request, Undo):
            # A new epoch may have left the upload out meanwhile.
            return identity(request.uploads[0]) in witness.ever_taken_back or len(witness.epochs) > 1
        # A table that has yet to be made needs no migration.
        return witness.has_seen(request.name) or (isinstance(request, Migrate) and not had_table)

    def _note_retry(self, name, force):
        self.brought_back.add(name)
        self.has_forced |= force

    def _stopped(self, invocation, ref):
        state = invocation.state.table(ref)
        problems = state.receipts(state.head().epoch).open_problems()
        return [Place(BUCKET, problem.entry.file.name) for problem in problems]

    def _taking_files_of(self, invocation, ref):
        """A `skip` lifts the hold of each table that has the file. If it dies, none of them has a wake-up."""
        files = {it: invocation.router.settings_of(it).files[0].path for it in self._witnesses}
        return [it for it in files if files[it] == files[ref]]

    def _skip(self, invocation, place):
        self.skipped.add(place.name)
        with suppress(ConfigError):  # One file of a folder cannot be skipped.
            session = Session(invocation)
            self._come_back(invocation, session.retries.skip_file(place, session.files.stories_of(place)))

    def _attend(self, invocation, *refs):
        self._come_back(invocation, Loading(invocation).drain_until_stuck(refs))

    def _come_back(self, invocation, drains):
        """A command sets no wake-up. It says until when the table waits, and is run again then."""
        for ref, drained in drains.items():
            if drained.stop.until:
                self._attend_later(ref, self._seconds_until(invocation, drained.stop.until))

    def _seconds_until(self, invocation, time):
        return max(0, (time - invocation.time.now()).total_seconds()) + 3

    def _attend_later(self, ref, seconds):
        """As a command of its own: whoever sees a retry die while it loads does not order another."""
        self._cloud.command(lambda invocation: self._attend(invocation, ref), seconds)
