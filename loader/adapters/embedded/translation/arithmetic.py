"""Rewrites *, / and AVG for DuckDB, so that NUMERIC stays exact and keeps its scale as in BigQuery."""

from sqlglot import exp

from loader.adapters.embedded.translation.nodes import Rewrites, call, macro


def is_decimal(node: exp.Expr, columns: set[str]) -> bool:
    """Says whether the node is NUMERIC or BIGNUMERIC, as far as names and casts tell."""
    if isinstance(node, exp.DataType):
        return node.this in (exp.DataType.Type.DECIMAL, exp.DataType.Type.BIGDECIMAL)
    return isinstance(node, exp.Column | exp.Dot) and node.name.lower() in columns


def _divide(node: exp.Div) -> exp.Expr:
    return macro("bq_divide", node.this, node.expression)


def _safe_divide(node: exp.SafeDivide) -> exp.Expr:
    return macro("bq_divide", node.this, call("nullif", node.expression, exp.Literal.number(0)))


def _multiply(node: exp.Mul) -> exp.Expr | None:
    return None if node.find(exp.Interval) else macro("bq_multiply", node.this, node.expression)


def _average(node: exp.Avg) -> exp.Expr | None:
    if isinstance(node.parent, exp.Window):
        return None
    return macro("bq_divide", exp.Sum(this=node.this.copy()), exp.Count(this=node.this))


def _average_over(window: exp.Window) -> exp.Expr | None:
    if not isinstance(average := window.this, exp.Avg):
        return None
    total, count = window.copy(), window.copy()
    total.set("this", exp.Sum(this=average.this.copy()))
    count.set("this", exp.Count(this=average.this.copy()))
    return macro("bq_divide", total, count)


REWRITES: Rewrites = {exp.Div: _divide, exp.SafeDivide: _safe_divide, exp.Mul: _multiply}
REWRITES |= {exp.Avg: _average, exp.Window: _average_over}
