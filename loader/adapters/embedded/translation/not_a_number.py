"""Rewrites comparisons and sorts of FLOAT64 values for DuckDB, so that NaN behaves as in BigQuery.

In DuckDB, NaN equals itself and is greater than any number. In BigQuery it is neither equal to, less than nor
greater than anything, it sorts before all numbers, and it is the MIN or LEAST of any values that include it.
"""

from collections.abc import Callable, Sequence
from typing import Any

from sqlglot import exp

from loader.adapters.embedded.translation.nodes import Rewrites, call, macro
from loader.adapters.embedded.translation.parsing import CALLED

_MAY_MEET_NAN = "may_meet_nan"


def mark_floats(nodes: Sequence[exp.Expr], float_columns: set[str]) -> None:
    """Marks each node that may be given a FLOAT64, as far as casts and the names of columns tell."""
    aliases = set()
    for node in nodes:
        user = node.parent if _is_float(node, float_columns) else None
        while user is not None and not isinstance(user, exp.Query):
            user.meta[_MAY_MEET_NAN] = True
            if isinstance(user, exp.Alias):
                aliases.add(user.alias.lower())
            # A comparison gives a BOOL, so nothing further out is given the FLOAT64.
            user = None if isinstance(user, exp.Predicate) else user.parent
    if aliases - float_columns:
        mark_floats(nodes, float_columns | aliases)


def _is_float(node: exp.Expr, float_columns: set[str]) -> bool:
    if isinstance(node, exp.Column | exp.Dot):
        return node.name.lower() in float_columns
    if isinstance(node, exp.Cast):
        return bool(node.to.this == exp.DataType.Type.DOUBLE)
    return bool(node.meta_get(CALLED) == "IEEE_DIVIDE")


def rewrite_for(node: exp.Expr) -> Callable[[Any], exp.Expr | None] | None:
    """Returns the rewrite that a node needs because of NaN, if any. `mark_floats` must have run first."""
    if isinstance(node, exp.Window) and not isinstance(node.this, exp.Min):
        return None
    return _REWRITES.get(type(node)) if node.meta_get(_MAY_MEET_NAN) else None


def _neither_is_nan(left: exp.Expr, right: exp.Expr) -> exp.Expr:
    return macro("bq_neither_is_nan", left.copy(), right.copy())


def _compare(node: exp.Binary) -> exp.Expr | None:
    if isinstance(node.parent, exp.Update):  # This equals sign assigns a value.
        return None
    return exp.Paren(this=exp.And(this=node, expression=_neither_is_nan(node.this, node.expression)))


def _differ(node: exp.NEQ) -> exp.Expr:
    has_nan = exp.Not(this=_neither_is_nan(node.this, node.expression))
    return exp.Paren(this=exp.Or(this=node, expression=has_nan))


def _between(node: exp.Between) -> exp.Expr:
    from_low = _compare(exp.GTE(this=node.this.copy(), expression=node.args["low"]))
    up_to_high = _compare(exp.LTE(this=node.this, expression=node.args["high"]))
    return exp.Paren(this=exp.And(this=from_low, expression=up_to_high))


def _min_or_least(node: exp.Min | exp.Least) -> exp.Expr | None:
    if isinstance(node.parent, exp.Window):
        return None
    opposite = exp.Max if isinstance(node, exp.Min) else exp.Greatest
    return _unless_nan(node, opposite(**node.copy().args))


def _min_over_window(window: exp.Window) -> exp.Expr:
    greatest = window.copy()
    greatest.set("this", exp.Max(this=window.this.this.copy()))
    return _unless_nan(window, greatest)


def _unless_nan(least: exp.Expr, greatest: exp.Expr) -> exp.Expr:
    """DuckDB's greatest value is NaN exactly when BigQuery's least is."""
    return call("if", macro("bq_is_nan", greatest.copy()), greatest, least)


def _sort_nan_first(order: exp.Order) -> None:
    """Sorts by whether each FLOAT64 is a number before its value, except where SQL allows no further key."""
    holder = order.parent
    if isinstance(holder, exp.SetOperation) or isinstance(order.this, exp.Distinct):
        return
    if isinstance(holder, exp.Window) and _may_have_range_frame(holder):
        return
    keys = []
    for key in order.expressions:
        if key.meta_get(_MAY_MEET_NAN):
            keys.append(key.copy())
            keys[-1].set("this", exp.Not(this=macro("bq_is_nan", _unaliased(key.this, holder).copy())))
        keys.append(key)
    order.set("expressions", keys)


def _may_have_range_frame(window: exp.Window) -> bool:
    """A window that a WINDOW clause names gets its frame elsewhere in the query, where it is used."""
    scope = window.parent if window.parent and window.arg_key == "windows" else window
    return any(frame.text("kind").upper() == "RANGE" for frame in scope.find_all(exp.WindowSpec))


def _unaliased(key: exp.Expr, query: exp.Expr | None) -> exp.Expr:
    """Returns the expression that a sort key names, such as SUM(x) in `SELECT SUM(x) AS x ... ORDER BY x`.

    Inside a call, DuckDB would take that name for the table's column instead.
    """
    if not (isinstance(query, exp.Select) and isinstance(key, exp.Column) and not key.table):
        return key
    return next((it.this for it in query.expressions if it.alias.lower() == key.name.lower()), key)


_REWRITES: Rewrites = {
    **dict.fromkeys((exp.EQ, exp.LT, exp.LTE, exp.GT, exp.GTE), _compare),
    exp.NEQ: _differ,
    exp.Between: _between,
    exp.Min: _min_or_least,
    exp.Least: _min_or_least,
    exp.Window: _min_over_window,
    exp.Order: _sort_nan_first,
}
