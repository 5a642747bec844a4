import pytest

from loader.model.sql.parsing import (
    expression_field,
    expression_problems,
    identity_problems,
    statement_problems,
)
from loader.model.sql.quoting import type_name
from loader.model.sql.references import input_columns, substitute
from loader.model.values import Field


@pytest.mark.parametrize(
    ("expression", "options", "said"),
    [
        ("$input.a =", {}, "not valid GoogleSQL"),
        ("TRUE) OR (TRUE", {}, "not valid GoogleSQL near ')'"),
        ("'open", {}, "never closed"),
        ("TRUE; DROP TABLE d.t", {}, "more than one statement"),
        ("-- nothing", {}, "empty"),
        ("$input.a AS b", {}, "not a single expression"),
        ("op = 'D'", {}, "write $input.op"),
        ("$target.a > 1", {}, "$target cannot be used here"),
        ("$input.a > 1", {"allowed": ["target"]}, "$input cannot be used here"),
        ("$input IS NULL", {}, "needs a column"),
        ("MAX($input.a) > 1", {}, "aggregate"),
        ("'yes'", {"condition": True}, "must give BOOL"),
        ("EXISTS(SELECT 1 FROM d.u WHERE u.a = $input.a)", {"clause": True}, "subquery in a clause"),
        ("(" * 5000 + "1" + ")" * 5000, {}, "nested too deeply"),
        ("1 + " * 50_000 + "1", {}, "longer than"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_expression_is_refused(expression, options, said):
    assert said in " ".join(expression_problems(expression, **options))


@pytest.mark.parametrize(
    "expression",
    [
        "$input.`unit cost` > 1 -- $target.x",
        "$input.note = '$target.x; --'",
        "$input.id IN (SELECT id FROM d.allowed)",
        "DATE_TRUNC($input.day, MONTH) = CURRENT_DATE",
        "$input.address.city IS NOT NULL",
    ],
)
def test_an_expression_is_accepted(expression):
    assert expression_problems(expression, condition=True, clause=True) == []


@pytest.mark.parametrize(
    ("identity", "said"), [("1", "constant"), ("id + RAND()", "row alone"), ("$input.id", "bare")]
)
def test_an_identity_is_refused(identity, said):
    assert said in " ".join(identity_problems(identity))


@pytest.mark.parametrize(
    ("statement", "said"),
    [
        ("SELECT * FROM $input", "must be one INSERT"),
        ("DELETE FROM d.other WHERE id IN (SELECT id FROM $input)", "must be $target"),
        ("DELETE FROM $target WHERE TRUE", "never reads $input"),
        ("INSERT $target SELECT * FROM $source", "$source is unknown"),
        ("DELETE $target WHERE TRUE; INSERT $target SELECT * FROM $input", "more than one"),
    ],
)
def test_a_statement_is_refused(statement, said):
    assert said in " ".join(statement_problems(statement))


def test_only_references_are_swapped():
    quoted = """|| r'\\'$input.x' || \"\"\"it's $input.y\"\"\" /* $input.z */ ||"""
    text = f"$input.a.b {quoted} $INPUT . `c d`; # end"
    expected = f"<a>.b {quoted} <c d>"
    assert substitute(text, lambda reference: f"<{reference.column}>") == expected
    assert input_columns(text + "\n$input._file $target.t") == {"a", "c d"}


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("$input.n / 2", "FLOAT64"),
        ("$input.price * 1.5", "NUMERIC"),
        ("DATE($input._as_of)", "DATE"),
        ("DATETIME($input._as_of)", "DATETIME"),
        ("SPLIT($input._file, '/')", "ARRAY<STRING>"),
        ("d.my_function($input.n)", None),
    ],
)
def test_the_type_of_a_computed_column(expression, expected):
    field = expression_field("x", expression, [Field("n", "INT64"), Field("price", "NUMERIC")])
    assert (field and type_name(field)) == expected
