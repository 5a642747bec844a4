"""Laws of fitting, on random files, without a warehouse."""

import io
import json
from contextlib import suppress
from datetime import UTC, datetime

from hypothesis import given, settings
from hypothesis import strategies as st

from loader.model.errors import DeliveryError
from loader.model.values import Field, SourceFile, TableRef, TableSpec
from loader.planning.schema.changes import describe_changes, patched_fields, widening_statement
from loader.planning.schema.evolution import fit
from loader.planning.schema.request import read_request
from loader.reading.files import read_file
from tests.config.helpers import table

REF = TableRef("d", "t")
CONFIGS = [
    table(),
    table(
        "mode: upsert",
        "key: ID",
        "exclude: b",
        "order_by: b",
        "allow: [private_order]",
        "relax_required: true",
        "columns: {a: {required: true}}",
    ),
    table("mode: scd2", "key: id", "where: $input.c IS NOT NULL", "new_columns: ignore"),
    table("columns: {a: {expr: $input.a}, n: {expr: $input.b}, c: STRING}", "exclude: b"),
]
VALUES = st.sampled_from([None, 1, 2, 1.5, 0.1234567890123, "x", {"p": 1}, {"q": {"r": "x"}}, [{"p": 1}]])
ROWS = st.dictionaries(st.sampled_from("abc"), VALUES)


class Discard:
    def begin(self, fields): ...
    def rows(self, batch): ...
    def bad_row(self, row): ...


def fitted(config, row, existing, inferred):
    data = json.dumps({"id": 1, **row}).encode()
    file = SourceFile("b", "f.jsonl", "1", len(data), None, datetime(2025, 1, 1, tzinfo=UTC))
    request = read_request(config, config.files[0].read, {}, existing, inferred)
    return fit(config, REF, existing, inferred, read_file(lambda: io.BytesIO(data), file, request, Discard()))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.sampled_from(CONFIGS), st.lists(ROWS, min_size=1, max_size=4))
def test_a_fit_is_stable_and_bigquery_can_reach_it(config, rows):
    existing, inferred = None, {}
    for row in rows:
        first = None
        with suppress(DeliveryError):
            first = fitted(config, row, existing, inferred)
        if first is None:
            continue
        assert fitted(config, row, first.target, first.inferred) == first
        if existing:
            patched = patched_fields(existing, first.target) or existing.fields
            widening = widening_statement(existing, first.target) or ""
            assert [(it.name, it.mode, it.fields) for it in patched] == [
                (it.name, it.mode, it.fields) for it in first.target.fields
            ]
            for old, new in zip(patched, first.target.fields, strict=True):
                assert old.type == new.type or f"`{old.name}` SET DATA TYPE {new.type}" in widening
            assert all(it.mode != "REQUIRED" for it in patched[len(existing.fields) :])
        existing, inferred = first.target, first.inferred


def test_the_steps_to_a_fitted_schema():
    a, b = Field("a", "INT64", "REQUIRED"), Field("b", "DATE")
    existing = TableSpec(REF, (Field("n", "INT64"), Field("m", "NUMERIC"), Field("o", "STRUCT", fields=(a,))))
    grown = Field("o", "STRUCT", fields=(Field("a", "INT64"), b))
    target = TableSpec(REF, (Field("n", "NUMERIC"), Field("m", "BIGNUMERIC"), grown, b))
    assert patched_fields(existing, target) == (*existing.fields[:2], grown, b)
    assert widening_statement(existing, target) == (
        "ALTER TABLE `d`.`t` ALTER COLUMN `n` SET DATA TYPE NUMERIC, "
        "ALTER COLUMN `m` SET DATA TYPE BIGNUMERIC"
    )
    assert describe_changes(existing, target) == [
        "relax o.a to NULLABLE",
        "add o.b DATE",
        "add b DATE",
        "widen n from INT64 to NUMERIC",
        "widen m from NUMERIC to BIGNUMERIC",
    ]
    assert (patched_fields(target, existing), widening_statement(target, existing)) == (None, None)
