"""Reads, copies and compares a column's "traits": its access rules, collation and rounding mode.

Access rules are policy tags and the like, by which BigQuery hides a column from some readers. A column that
has any is "protected". The loader never interprets them, but gives them to each column that it copies values
to.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from loader.model.columns.names import find_field
from loader.model.values import Field

ACCESS_RULES = {
    "policyTags": "a policy tag",
    "categories": "a policy tag",
    "dataPolicies": "data policies",
    "dataPolicyList": "data policies",
    "dataGovernanceTagsInfo": "a governance tag",
}
"""Maps each key of BigQuery's JSON that holds access rules to its phrase. They are only passed on."""
IGNORES_CASE = "und:ci"
DECIMAL_TYPES = ("NUMERIC", "BIGNUMERIC")
HALF_EVEN = "ROUND_HALF_EVEN"
ROUNDING_MODES = ("ROUND_HALF_AWAY_FROM_ZERO", HALF_EVEN)


def is_set(value: object) -> bool:
    """Says whether a setting has content. A removed one may stay as an empty shell, such as {"names": []}."""
    return any(map(is_set, value.values())) if isinstance(value, dict) else bool(value)


def traits_from_json(field: Field, entry: Mapping[str, Any]) -> Field:
    rules = ((key, json.dumps(entry[key], sort_keys=True)) for key in ACCESS_RULES if is_set(entry.get(key)))
    rounding = entry.get("roundingMode")
    return replace(
        field,
        access_rules=tuple(rules),
        collation=entry.get("collation") or None,
        rounding_mode=None if rounding == "ROUNDING_MODE_UNSPECIFIED" else rounding or None,
    )


def traits_as_json(field: Field) -> dict[str, Any]:
    given = {"collation": field.collation, "roundingMode": field.rounding_mode}
    rules = {key: json.loads(text) for key, text in field.access_rules}
    return rules | {key: value for key, value in given.items() if value is not None}


def leaves(fields: Iterable[Field], parent: str = "") -> Iterator[tuple[str, Field]]:
    """Yields each field that is no STRUCT, with its dotted path. Only these have traits."""
    for field in fields:
        if field.fields:
            yield from leaves(field.fields, f"{parent}{field.name}.")
        else:
            yield parent + field.name, field


def is_protected(*fields: Field) -> bool:
    return any(it.access_rules or (it.fields and is_protected(*it.fields)) for it in fields)


def unprotected(field: Field) -> Field:
    return replace(field, access_rules=(), fields=tuple(map(unprotected, field.fields)))


def protected_like(field: Field, source: Field | None) -> Field:
    """Gives the field the access rules of the one whose values it holds, unless it has its own.

    A STRUCT that becomes one value, or the reverse, stays protected.
    """
    if source is None or not is_protected(source):
        return field
    if field.fields:
        members = (
            protected_like(it, find_field(source.fields, it.name) if source.fields else source)
            for it in field.fields
        )
        return replace(field, fields=tuple(members))
    inherited = next(leaf.access_rules for _, leaf in leaves([source]) if leaf.access_rules)
    return replace(field, access_rules=field.access_rules or inherited)


def with_rules_replaced(field: Field, source: Field | None) -> Field:
    """Gives the field the access rules that `source` has now, in place of its own of the same kind."""
    if source is None or not is_protected(source):
        return field
    members = tuple(with_rules_replaced(it, find_field(source.fields, it.name)) for it in field.fields)
    rules = dict((*field.access_rules, *source.access_rules))
    return replace(
        field, fields=members, access_rules=tuple((it, rules[it]) for it in ACCESS_RULES if it in rules)
    )


def with_traits_of(field: Field, source: Field | None) -> Field:
    """Gives the field those traits of `source` that it lacks, and that suit its type."""
    if source is None:
        return field
    field = protected_like(field, source)
    return replace(
        field,
        collation=field.collation or (source.collation if field.type == "STRING" else None),
        rounding_mode=field.rounding_mode or (source.rounding_mode if field.type in DECIMAL_TYPES else None),
        fields=tuple(with_traits_of(it, find_field(source.fields, it.name)) for it in field.fields),
    )


def gained_traits(old: Field, new: Field, parent: str = "") -> Iterator[tuple[str, str]]:
    """Yields the path and a phrase for each trait that only `new` has."""
    path = parent + new.name
    for member in new.fields:
        if before := find_field(old.fields, member.name):
            yield from gained_traits(before, member, f"{path}.")
    if new.access_rules and not old.access_rules:
        yield path, " and ".join(dict.fromkeys(ACCESS_RULES[key] for key, _ in new.access_rules))
    if new.collation and not old.collation:
        yield path, f"the collation {new.collation}"
    if new.rounding_mode and not old.rounding_mode:
        yield path, f"the rounding mode {new.rounding_mode}"
