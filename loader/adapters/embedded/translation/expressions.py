"""Walks a parsed statement, innermost first, and applies the `REWRITES` of the modules beside this one."""

from collections.abc import Sequence

from sqlglot import exp

from loader.adapters.embedded.translation import (
    aggregates,
    arithmetic,
    casts,
    functions,
    literals,
    not_a_number,
    times,
)
from loader.adapters.embedded.translation.parsing import CALLED
from loader.adapters.embedded.translation.supported import SUPPORTED
from loader.model.errors import ServiceError
from loader.model.values import Field, TypeName

_REWRITES = aggregates.REWRITES | casts.REWRITES | functions.REWRITES | literals.REWRITES | times.REWRITES


def rewrite_expressions(tree: exp.Expr, columns: Sequence[Field]) -> exp.Expr:
    """Rewrites each expression for DuckDB. `columns` are those of the tables that the tree reads."""
    # The root needs a parent too, so that it can be replaced like any other node.
    holder = exp.Paren(this=tree)
    nodes = list(holder.walk())
    stored = {field.name for field in columns}
    for node in nodes:
        if isinstance(node, exp.Column) and node.table and node.name in stored:
            node.meta[casts.IS_STORED] = True
        if (name := node.meta_get(CALLED)) and name not in SUPPORTED:
            message = f"Function not found: {name}. The embedded warehouse does not have it."
            raise ServiceError("invalidQuery", message)
    decimals = _names_with_type(columns, "NUMERIC", "BIGNUMERIC")
    has_decimals = any(arithmetic.is_decimal(node, decimals) for node in nodes)
    # The macros for exact arithmetic are only needed where a decimal takes part.
    rewrites = _REWRITES | arithmetic.REWRITES if has_decimals else _REWRITES
    if literals.type_float_literals(nodes, decimals):
        nodes = list(holder.walk())
    not_a_number.mark_floats(nodes, _names_with_type(columns, "FLOAT64"))
    for node in reversed(nodes):
        if rewrite := not_a_number.rewrite_for(node) or rewrites.get(type(node)):
            # A rewrite may move the node into its replacement, so note the node's parent first.
            parent, key, index = node.parent, node.arg_key, node.index
            replacement = rewrite(node)
            if replacement is not None and parent is not None and key is not None:
                parent.set(key, replacement, index)
    rewritten: exp.Expr = holder.this.pop()
    return rewritten


def _names_with_type(fields: Sequence[Field], *types: TypeName) -> set[str]:
    """Returns the names of the columns and nested fields that have one of the types, in lower case."""
    names = {field.name.lower() for field in fields if field.type in types}
    return names.union(*(_names_with_type(field.fields, *types) for field in fields if field.fields))
