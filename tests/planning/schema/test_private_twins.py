"""A new column that may repeat a private one's values is held until the config says which it is."""

import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from loader.planning.schema.private_twins import is_twin

SECRET = "078-05-1120"
EXCLUDED = "exclude: [ssn]"
HASHED = "columns: {ssn: {expr: TO_HEX(SHA256($input.ssn))}}"


def answers(receipt):
    """The setting that keeps the new column out, and the entry under `columns` that stores it."""
    assert (receipt.state, receipt.code) == ("held", "likely_rename"), receipt
    keep_out, *_, store = receipt.receipt.verdict.faults[0].remedies
    [(path, entry)] = store.settings.items()
    return f"exclude: {json.dumps(['ssn', *keep_out.adds['exclude']])}", f"{path[8:]}: {json.dumps(entry)}"


@pytest.mark.parametrize("is_private", [True, False])
@pytest.mark.parametrize(
    ("first", "second", "ending"),
    [
        (None, f"id,ssn,SSN No / 2,1,{SECRET}", "csv"),
        ("id,ssn / 1,1", f"id,ssn,ssn_no / 2,1,{SECRET}", "csv"),
        ('{"id":1}', f'{{"id":1,"ssn":1}} / {{"id":2,"ssnNo":"{SECRET}"}}', "json"),
        (None, f'{{"id":2,"ssn":"1","o":{{"a":1,"kin":[{{"spouseSsn":"{SECRET}"}}]}}}}', "json"),
        ('{"id":1,"ssn":"1","o":{"a":1}}', f'{{"id":2,"ssn":"1","o":{{"a":1,"ssn":"{SECRET}"}}}}', "json"),
        (None, f'{{"id":2,"ssn":"1","o":[1,{{"kin":{{"ssn":"{SECRET}"}}}}]}}', "json"),
        (None, f'{{"id":2,"ssn":"1","o":{{"":{{"ssn":"{SECRET}"}}}}}}', "json"),
        ('{"id":1,"ssn":"1","o":"none"}', f'{{"id":2,"ssn":"1","o":{{"ssn":"{SECRET}"}}}}', "json"),
        ('{"id":1,"ssn":"1","o":{"a":"x"}}', f'{{"id":2,"ssn":1,"o":{{"a":{{"ssn":"{SECRET}"}}}}}}', "json"),
    ],
)
def test_either_answer_works(project, first, second, ending, is_private):
    t = project(EXCLUDED)
    t.load(*filter(None, [first]), ending=ending)
    exclusion, entry = answers(t.send(second, ending))
    t.set(*([exclusion] if is_private else [EXCLUDED, f"columns: {{{entry}}}"]))
    assert [it.state for it in t.retry(t.last)] == ["loaded"]
    assert (SECRET in repr(t.all)) != is_private


def test_a_twin_of_a_hashed_column_is_held_in_a_typed_format(project):
    t, data = project(HASHED), io.BytesIO()
    pq.write_table(pa.table({"ssn": ["1"], "user": [{"ssn_raw": SECRET}]}), data)
    assert answers(t.send(data.getvalue(), "parquet"))[0] == 'exclude: ["ssn", "user"]'


def test_a_twin_is_held_before_it_has_a_value(project):
    assert answers(project(EXCLUDED).send("id,ssn,ssn_no / 1,1,"))[1] == "ssn_no: {}"


@pytest.mark.parametrize(
    "mask",
    [
        "'***'",
        "CAST(NULL AS STRING)",
        "'000-00-0000'",
        "IF($input.ssn IS NULL, NULL, 'on file')",
        "LENGTH($input.ssn)",
    ],
)
def test_a_twin_of_a_masked_column_is_held(project, mask):
    t = project(f'columns: {{ssn: {{expr: "{mask}"}}}}')
    assert answers(t.send(f"id,ssn,ssn_no / 1,1,{SECRET}"))[1] == "ssn_no: {}"


def test_a_masked_column_that_comes_under_another_name_is_held(project):
    t = project("columns: {ssn: {expr: \"'***'\"}}")
    t.load("id,ssn / 1,1")
    assert t.send(f"id,tax_number / 2,{SECRET}").code == "likely_rename"


def test_a_column_that_is_only_tidied_has_no_twins(project):
    t = project("columns: {email: {expr: \"IF($input.email IS NULL, '', LOWER(TRIM($input.email)))\"}}")
    t.load("email,email_source / A@b.se,web")
    assert t.all == [("a@b.se", "web")]


def test_a_twin_that_the_table_has_stops_neither_a_load_nor_an_undo(project):
    t = project("mode: upsert", "key: id", EXCLUDED)
    t.send("id,ssn,ssn_state / 1,1,a")
    t.retry(t.last, force=True)
    t.load("id,ssn,ssn_state / 1,1,b", "id,ssn,ssn_state / 1,1,c")
    t.undo("d.t", t.last)
    assert t.all == [(1, "b")]


@pytest.mark.parametrize(
    ("private", "twins", "others"),
    [
        ("ssn", "ssn_no SSNNumber ssn2 ssnno customerssn spouse_ssn userSSN", "issn lesson classname"),
        ("pin", "PIN_code old_pin", "shipping ping pinned"),
        ("age", "age_years", "page agent message"),
        ("email", "e_mail workemail EmailAddress", "mailing detail"),
        ("card_number", "card_no CardNum card cardnumber_2", "card_type order_number"),
        ("id", "ID", "order_id valid"),
    ],
)
def test_only_related_names_are_twins(private, twins, others):
    assert [name for name in f"{twins} {others}".split() if is_twin(name, private)] == twins.split()
