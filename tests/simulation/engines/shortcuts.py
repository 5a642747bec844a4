"""All that a modelled run changes in the product. None of it makes a decision of the protocol.

Reading a file or the settings, fitting a schema and decoding state are pure, so the real code runs once per
distinct input and its answer is replayed. So files are not read together.
Staged rows stay in memory, and are not written as Parquet. SQL comes from the model.
"""

from contextlib import contextmanager
from functools import cache, lru_cache
from inspect import getattr_static
from io import BytesIO
from operator import attrgetter

import pyarrow

from loader.app import invocation
from loader.app.loading import Loading
from loader.config import column_roles, private_columns
from loader.config.settings.tables import TableSettings
from loader.loading import fitting, ownership
from loader.loading.references import TableLinks
from loader.loading.staging import batches, files, folders, sinks, small_files, table_to_fit
from loader.loading.steps import ledger, plan
from loader.model.errors import DeliveryError
from loader.model.ids import digest
from loader.model.sql import references
from loader.planning.ledger import layout, recording
from loader.planning.modes import inputs
from loader.planning.schema import conflicts, definition
from loader.planning.schema.inputs import ReadReport
from loader.reading import manifests
from loader.reading.files import read_file
from loader.reading.manifests import read_manifest
from loader.reports.history import parquet
from loader.state.protocol import deliveries as protocol_deliveries
from loader.state.storage import codec, table, uploads
from tests.simulation.engines import checking, modelled
from tests.simulation.engines.rows import staged_rows

_readings, _listings = {}, {}
_digest, _tokens = lru_cache(256)(digest), cache(references._tokens)
_input_columns = cache(references.input_columns)
_KEYS = {
    # Settings and reports are large and are kept for ever, so identity will do.
    **dict.fromkeys((TableSettings, ReadReport), id),
    conflicts.TableConfig: lambda config: id(config.settings),
    set: frozenset,
    list: lambda values: _key(values),
    dict: lambda values: tuple(values.items()),
}


def _key(values):
    return tuple([key(it) if (key := _KEYS.get(type(it))) else it for it in values])


def _remembered(function):
    answers = {}

    def remembering(*arguments, **named):
        key = _key((*arguments, *named.values()))
        if (answer := answers.get(key)) is None:
            answer = answers[key] = (function(*arguments, **named), arguments)
        return answer[0]

    return remembering


def _remembered_by_router(method, router_of):
    """For a method that takes a table, and whose answer depends only on the config."""
    answers = {}

    def remembering(self, table):
        if (answer := answers.get(key := (router_of(self), table))) is None:
            answer = answers[key] = method(self, table)
        return answer

    return remembering


def _remembered_links(method):
    return _remembered_by_router(method, attrgetter("router"))


def _scalars(origin):
    return list(map(_scalar, origin, range(len(origin))))


@lru_cache(256)
def _scalar(value, place):
    return pyarrow.scalar(value, sinks.ORIGIN_TYPES[place])


class _Recorder:
    def __init__(self):
        self.calls = []

    def __getattr__(self, method):
        return lambda argument: self.calls.append((method, argument))


def _read_file(open_file, file, request, into):
    data = open_file().read()
    # Only a refusal depends on the file's name.
    key = (data, b"many" in data and file.name, request.columns, request.max_bad_rows, request.key)
    if key not in _readings:
        recorder = _Recorder()
        try:
            outcome = read_file(lambda: BytesIO(data), file, request, recorder)
        except DeliveryError as error:
            outcome = (type(error), error.code, str(error))
        _readings[key] = recorder.calls, outcome
    calls, outcome = _readings[key]
    for method, argument in calls:
        getattr(into, method)(argument)
    if isinstance(outcome, tuple):
        raise outcome[0](*outcome[1:])
    return outcome


def _read_manifest(open_file, file, settings):
    data = open_file().read()
    if data not in _listings:
        _listings[data] = read_manifest(lambda: BytesIO(data), file, settings)
    return list(_listings[data])


class _RowWriter:
    def __init__(self, out, fields):
        self._out, self._rows, self.schema = out, [], sinks.arrow_schema(fields)

    def write_table(self, rows):
        self._rows += staged_rows(rows)

    def close(self):
        modelled.write_rows(self._out, self._rows)


_REPLACEMENTS = (
    (files, "read_file", _read_file),
    (small_files, "read_together", lambda *_: ()),
    (table_to_fit, "read_request", _remembered(table_to_fit.read_request)),
    (folders, "combine_reports", _remembered(folders.combine_reports)),
    (table_to_fit, "fit", _remembered(table_to_fit.fit)),
    (batches, "batch_key", _remembered(batches.batch_key)),
    (TableSettings, "model_copy", _remembered(TableSettings.model_copy)),
    (TableSettings, "model_dump_json", _remembered(TableSettings.model_dump_json)),
    *((module, "input_columns", _input_columns) for module in (column_roles, private_columns, inputs)),
    (conflicts.TableConfig, "conflicts", _remembered(conflicts.TableConfig.conflicts)),
    (definition, "definition_of", _remembered(definition.definition_of)),
    (conflicts, "definition_of", _remembered(conflicts.definition_of)),
    (plan, "definition_of", _remembered(plan.definition_of)),
    (plan, "describe_changes", cache(plan.describe_changes)),
    (plan, "with_exact_keys", _remembered(plan.with_exact_keys)),
    (fitting, "patched_fields", cache(fitting.patched_fields)),
    (fitting, "widening_statement", cache(fitting.widening_statement)),
    (invocation, "has_private_columns", _remembered(invocation.has_private_columns)),
    (table, "encoded_name", cache(table.encoded_name)),
    (manifests, "read_manifest", _read_manifest),
    (codec, "decode", lru_cache(64)(codec.decode)),
    *((module, "digest", _digest) for module in (protocol_deliveries, ownership, uploads)),
    (Loading, "destination", _remembered_by_router(Loading.destination, attrgetter("invocation.router"))),
    (TableLinks, "group_of", _remembered_links(TableLinks.group_of)),
    (TableLinks, "ties_of", _remembered_links(TableLinks.ties_of)),
    (TableLinks, "referenced_by", _remembered_links(TableLinks.referenced_by)),
    (references, "_tokens", lambda *given: list(_tokens(*given))),
    (sinks, "_scalars", _scalars),
    (sinks, "arrow_schema", cache(sinks.arrow_schema)),
    (sinks, "with_stand_ins", cache(sinks.with_stand_ins)),
    (batches, "with_stand_ins", cache(batches.with_stand_ins)),
    (sinks, "parquet_writer", _RowWriter),
    (parquet, "write_rows", modelled.write_rows),
    (layout, "can_record", _remembered(layout.can_record)),
    (layout, "recorded_fields", _remembered(layout.recorded_fields)),
    (layout, "value_column", cache(layout.value_column)),
    (recording, "era_of", _remembered(recording.era_of)),
    (plan, "plan", modelled.plan),
    (ledger, "computed", modelled.computed),
    *checking.REPLACEMENTS,
)
_ORIGINALS = [(owner, name, getattr_static(owner, name)) for owner, name, _ in _REPLACEMENTS]


@contextmanager
def model_engine():
    # `mock.patch` would take a twentieth of a seed's time.
    try:
        for replacement in _REPLACEMENTS:
            setattr(*replacement)
        yield modelled.ModelEngine()
    finally:
        for original in _ORIGINALS:
            setattr(*original)
        modelled.WRITTEN.clear()
