"""The warehouse that `loader plan` loads into. It reads the real tables, and changes only clones of them."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from threading import RLock

from loader.config.settings.top import Config
from loader.loading.copying import copy_table
from loader.loading.fitting import without_access_rules
from loader.loading.jobs import JobRunner, outside_drain
from loader.model.columns.traits import unprotected
from loader.model.errors import ServiceError
from loader.model.ids import digest
from loader.model.patterns.table_names import without_project
from loader.model.ports import Ports
from loader.model.sql.references import with_tables_replaced
from loader.model.values import Field, FileLoad, Job, Row, TableExtras, TableInfo, TableRef, TableSpec


class CopyingWarehouse:
    """A table is cloned when it is first changed, and from then on its name leads to the clone, in SQL too.

    The clones are in the staging dataset, where leftovers expire.
    A new column gets no policy tag, which would take a permission that planning does not need.
    """

    def __init__(self, real: Ports, config: Config, name: str, pause: Callable[[float], None]) -> None:
        """`name` goes into the names of the clones and the ids of the jobs, and must be unique."""
        self._real, self._file_loads, self._config, self._name = real.warehouse, real.file_loads, config, name
        self._jobs = JobRunner(self._real, pause)
        self._copies: dict[TableRef, TableRef] = {}
        self._originals: dict[str, TableRef] = {}
        self._numbers = count()
        self._lock = RLock()
        self.undropped: set[TableRef] = set()

    def copy_of(self, ref: TableRef, *, keeps_rows: bool = True) -> TableRef:
        """Returns the name of the table's clone. With `keeps_rows`, the first call copies the real table."""
        with self._lock:
            if (copy := self._copies.get(ref := self._without_project(ref))) is None:
                copy = TableRef(self._config.staging_dataset, f"{self._name}_{next(self._numbers)}")
                self._originals[copy.table] = ref
                self.undropped.add(copy)
                if keeps_rows and (real := self._real.table(ref)):
                    copy_table(real.spec, copy, self._run, replaces=False)
                self._copies[ref] = copy
            self.undropped.add(copy)
        return copy

    def table(self, ref: TableRef) -> TableInfo | None:
        info = self._real.table(self._clone_or_real(ref))
        # A clone has no streaming buffer, so there is none to wait for.
        return info and replace(info, spec=replace(info.spec, ref=ref), streaming_buffer=None)

    def extras(self, ref: TableRef) -> TableExtras:
        return self._real.extras(self._clone_or_real(ref))

    def hides_data(self, ref: TableRef, columns: Collection[str]) -> bool:
        return self._real.hides_data(self._clone_or_real(ref), columns)

    def copy_row_policies(self, table: TableRef, copy: TableRef) -> None:
        """A plan sets no access rules, as the person who asks for one need not be allowed to."""

    def purge_deleted(self) -> None:
        """A plan deletes nothing of the real tables."""

    def create_table(self, spec: TableSpec) -> None:
        with self._errors_with_real_names():
            self._real.create_table(without_access_rules(replace(spec, ref=self.copy_of(spec.ref))))

    def create_view(self, ref: TableRef, sql: str) -> None:
        self._real.create_view(self.copy_of(ref, keeps_rows=False), self._with_clone_names(sql))

    def set_fields(self, table: TableInfo, fields: Sequence[Field]) -> None:
        # `table` may have the real table's etag, so the clone is described afresh.
        if (copy := self._real.table(self.copy_of(table.spec.ref))) is None:
            raise ServiceError("notFound", f"Not found: Table {table.spec.ref}")
        with self._errors_with_real_names():
            self._real.set_fields(copy, [unprotected(it) for it in fields])

    def set_clustering(self, ref: TableRef, columns: Sequence[str]) -> None:
        self._real.set_clustering(self.copy_of(ref), columns)

    def set_owner(self, ref: TableRef, owner: str) -> None:
        self._real.set_owner(self.copy_of(ref), owner)

    def drop_table(self, ref: TableRef) -> None:
        self._real.drop_table(copy := self.copy_of(ref, keeps_rows=False))
        self.undropped.discard(copy)

    def start_load(self, job_id: str, uris: Sequence[str], staging: TableSpec) -> None:
        copy = self.copy_of(staging.ref, keeps_rows=False)
        self._real.start_load(self._plan_id(job_id), uris, replace(staging, ref=copy))

    def start_append(self, job_id: str, uris: Sequence[str], table: TableSpec) -> None:
        self._real.start_append(self._plan_id(job_id), uris, replace(table, ref=self.copy_of(table.ref)))

    def start_file_load(self, job_id: str, load: FileLoad, table: TableRef) -> None:
        assert self._file_loads is not None
        self._file_loads.start_file_load(self._plan_id(job_id), load, self.copy_of(table, keeps_rows=False))

    def start_query(self, job_id: str, sql: str, *, max_bytes_billed: int | None = None) -> None:
        with self._errors_with_real_names():
            self._real.start_query(
                self._plan_id(job_id), self._with_clone_names(sql), max_bytes_billed=max_bytes_billed
            )

    def job(self, job_id: str) -> Job | None:
        if (job := self._real.job(self._plan_id(job_id))) is None:
            return None
        failure = job.failure and replace(job.failure, message=self._with_real_names(job.failure.message))
        return replace(job, id=job_id, failure=failure)

    def rows(self, job_id: str) -> list[Row]:
        return self._real.rows(self._plan_id(job_id))

    def dry_run(self, sql: str) -> int:
        with self._errors_with_real_names():
            return self._real.dry_run(self._with_clone_names(sql))

    def query(self, sql: str) -> tuple[list[str], Iterator[Row]]:
        return self._real.query(self._with_clone_names(sql))

    def _with_clone_names(self, sql: str) -> str:
        def replacement(ref: TableRef, is_written: bool) -> TableRef | None:
            return self.copy_of(ref) if is_written else self._copies.get(self._without_project(ref))

        return with_tables_replaced(sql, replacement)

    def _run(self, sql: str) -> None:
        outside_drain(self._jobs.query, f"loader_{self._name}_{digest(sql)}", sql)

    def _clone_or_real(self, ref: TableRef) -> TableRef:
        return self._copies.get(self._without_project(ref), ref)

    def _without_project(self, ref: TableRef) -> TableRef:
        """Leaves out the loader's own project, so that both spellings of a table get the same clone."""
        return TableRef.parse(without_project(str(ref), self._config.project))

    def _plan_id(self, job_id: str) -> str:
        """Adds a suffix to a job id. BigQuery accepts an id only once, and the real load may need it."""
        return f"{job_id}_{self._name}"

    @contextmanager
    def _errors_with_real_names(self) -> Iterator[None]:
        try:
            yield
        except ServiceError as error:
            raise ServiceError(error.failure.reason, self._with_real_names(str(error))) from error

    def _with_real_names(self, message: str) -> str:
        copy = rf"(?:{self._config.staging_dataset}[`\"]?\.[`\"]?)?\b({self._name}_\d+)"
        return re.sub(copy, lambda found: str(self._originals.get(found[1], found[0])), message)
