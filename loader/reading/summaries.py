"""Finds the rows that sum up others: totals anywhere, and means, extremes, counts and balances at the edges.

Such a number is called a figure of the other rows. Small numbers agree by chance, as 1, 2 and 3 do. So a
match gets odds: 200 means that about one row of data in 200 would match as well. A row is found if its odds
reach a threshold, which is lower at the table's edges. Looking unlike the other rows raises its odds.
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise

from loader.reading.cells import TOTAL, TYPED
from loader.reading.row_sample import EDGE_ROWS, NEIGHBOURS, ROUNDING, RowSample, SampledRow, Unseen
from loader.reading.usual_rows import UsualRows

_ODDS_AT_END, _ODDS_AT_START, _ODDS_BETWEEN = 20, 200, 10_000
_RARITY = {"sum": 1, "mean": 2, "least": 4, "greatest": 4, "count": 4}
"""A rarer kind of row is more likely to be chance, so its odds are divided by more."""
_ODDS_OF_FIGURES, _ODDS_OF_ANOTHER_ROW, _ODDS_OF_LABEL = 300, 10, 1e7
FIGURE_LABEL = re.compile(
    r"(?i)\b(mean|average|avg|m[eé]dia|moyenne|promedio|mittel|schnitt|ø|count|平均|最[大小高低].?"
    r"|(m[ií]n|m[aá]x|massi|мин|макс)(i?m(um|al|[aoe])|имум)?|(low|high|small|larg)est|(höch|tief|klein)st\w*)\b"
)
"""Data often repeats its least or greatest value, so only a label tells such a row from a summary."""
CLOSING_LABEL = re.compile(
    r"(?i)\s*((closing|ending|final) balance|(end|eind|schluss)saldo|(saldo|solde) final)"
)
"""A statement with no column of balances has nothing else by which to tell its closing balance."""
_MOST_FIGURES = 5
"""This many rows at the end may each give a figure of the table."""

Usual = Callable[[list[SampledRow]], UsualRows]
"""Describes what some rows have in common, so that another row can be compared with them."""
Column = Sequence[float | None]


def summary_rows(sample: RowSample, is_whole: bool, usual: Usual) -> set[SampledRow]:
    """Returns the sampled rows that sum up others. `is_whole` says that the sample reaches the file's end."""
    rows = [row for row in sample.rows if any(row.numbers.values())]
    found = _sums_of_rows_above(rows, is_whole, usual)
    if not is_whole:
        return found
    if len(rows) > 2 and _heads_its_parts(rows, sample.sums, usual):
        found.add(rows[0])
    rows, unseen = [row for row in sample.rows if row.numbers], sample.unseen()
    found.update(it[0] for it in (rows, rows[::-1]) if it and _is_balance(it[0], it[1:NEIGHBOURS]))
    for edge, body in _edges(len(rows)):
        first, *below = rows[edge]
        if best := _odds_of_figure(first, rows[body], unseen, usual):
            # The rows below it may give figures that are not known here, such as a median. Those with a
            # label are found by themselves, and must not draw in a row of data above them.
            odds = (
                _odds_of_figure(it, rows[body], unseen, usual) for it in below if not _has_figure_label(it)
            )
            best *= math.prod((it or 1 / _ODDS_OF_ANOTHER_ROW) / _ODDS_OF_ANOTHER_ROW for it in odds)
            if best >= _ODDS_OF_FIGURES * (1 if edge.start else _ODDS_AT_START / _ODDS_AT_END):
                found.update(rows[edge])
    return found


def _heads_its_parts(rows: list[SampledRow], totals: dict[int, float], usual: Usual) -> bool:
    """True if the first row is the sum of the whole table, or of the rows down to the next of its form."""
    first = rows[0]
    alike = next((at for at, row in enumerate(rows) if at and row.kinds == first.kinds), 0)
    for sums, end in ((totals, len(rows)), (rows[alike].sums_above, alike)):
        below = {it: total - first.numbers.get(it, 0) for it, total in sums.items()}
        if _odds_of_sum(first, below, rows[1:end][:EDGE_ROWS], usual) >= _ODDS_AT_START:
            return True
    return False


def may_have_figure(columns: Iterable[Column]) -> bool:
    """Tests quickly whether some row at an edge equals a figure of the other rows in every column."""
    edges: list[tuple[slice, slice]] | None = None
    for column in columns:
        inner = [it for it in column[1:-NEIGHBOURS] if it is not None]
        unseen = Unseen(sum(inner), len(inner), min(inner), max(inner)) if inner else Unseen()
        outer = [*column[:1], *column[1:][-NEIGHBOURS:]]
        edges = [
            (edge, body)
            for edge, body in edges or _edges(len(outer))
            if (own := outer[edge.start]) is None or _figures(own, outer[body], unseen)
        ]
        if not edges:
            break
    return bool(edges)


def _edges(size: int) -> Iterator[tuple[slice, slice]]:
    """Yields each run of rows that might give a table's figures, with the rows that it would sum up."""
    for start in range(max(size - _MOST_FIGURES, 3), size):
        yield slice(start, None), slice(start)
    if size > 3:
        yield slice(0, 1), slice(1, None)


def _figures(own: float, column: Column, unseen: Unseen, is_labelled: bool = False) -> set[str]:
    """Names the figures of the column that a value equals. `is_labelled` says that its row claims one."""
    values = [it for it in column if it is not None]
    if not values:
        return set()
    total, count = sum(values, unseen.total), len(values) + unseen.size
    least, greatest = min(min(values), unseen.least), max(max(values), unseen.greatest)
    exact = {"least": least, "greatest": greatest, "count": count}
    # A value that the column has several times is no sign of an extreme, unless the column has no other.
    is_telling = is_labelled or values.count(own) < 2 or least == greatest
    names = {name for name, it in exact.items() if own == it and is_telling}
    half = _last_digit(own) * 0.500001
    return names | {name for name, it in (("sum", total), ("mean", total / count)) if abs(own - it) <= half}


def _last_digit(value: float) -> float:
    """Returns the worth of the last digit that the value shows, which is 0.01 for 2.25."""
    return 10.0 ** -len(repr(value).partition(".")[2].rstrip("0"))


def _step(values: Sequence[float]) -> float:
    """Returns the largest number of which all the values are multiples."""
    return max(math.gcd(*(round(min(abs(it), 1e30) * 10_000) for it in values)), 1) / 10_000


def _odds_of_figure(
    row: SampledRow, body: list[SampledRow], unseen: dict[int, Unseen], usual: Usual
) -> float:
    """Estimates how many rows of data it would take for one to have the same figure in all of its columns."""
    others = body[-EDGE_ROWS:] if row.place else body[:EDGE_ROWS]
    is_labelled = _has_figure_label(row) and not any(map(_has_figure_label, others))
    names, columns = set(_RARITY), []
    for at, own in row.numbers.items():
        values = [it.numbers[at] for it in body if at in it.numbers]
        # A column of one value, such as a year, agrees with any figure and shows none.
        if set(values) - {own}:
            names &= _figures(own, values, unseen[at], is_labelled)
            columns.append((own, values))
    if not (names and (columns or is_labelled)):
        return 0
    if (around := usual(others)).starts_with_id(row) and row.cells[0] != others[-1].cells[0]:
        return 0
    if is_labelled:
        return _ODDS_OF_LABEL
    name = min(names, key=_RARITY.__getitem__)
    odds: dict[tuple[float, ...], float] = {}
    for own, values in columns:
        # The closer the other values lie around this one, the likelier it is to be one more of them.
        near, step = max(2, len(values) // 4), _step([own, *values])
        reach = sorted(abs(own - it) for it in values)[:near][-1]
        if name == "mean":
            is_exact = math.isclose(own * len(values), sum(values))
            step = step / len(values) if is_exact else _last_digit(own)
        chance = len(values) / near * (2 * reach / step + 1)
        if values in (sorted(values), sorted(values, reverse=True)) and len(values) > 3:
            # In a sorted column, the next value is expected beside the last one.
            chance = min(chance, 2 * abs(own - values[-1 if row.place else 0]) / step + 1)
        if name in ("least", "greatest") and len(set(values)) < len(values):
            chance = min(chance, len(values))
        elif name in ("least", "greatest") and any(it.numbers == row.numbers for it in body):
            chance = min(chance, len(values) ** 2)  # Two rows may share a price, however many digits it has.
        # Columns that rise together, such as a net and a gross amount, agree by one and the same chance.
        low, high = min(values), max(values)
        curve = tuple(round((it - low) / (high - low or 1), 1) for it in values[:3])
        trend = curve if name == "mean" else (values.index(low), values.index(high))
        odds[trend] = max(chance, odds.get(trend, 0))
    points = around.oddness(row) or 2 * around.has_long_label(row)
    return _weighted(math.prod(odds.values()), points) / _RARITY[name]


def _has_figure_label(row: SampledRow) -> bool:
    return any(FIGURE_LABEL.match(row.cells[at]) for at in row.filled[:2])


def _is_balance(row: SampledRow, others: list[SampledRow]) -> bool:
    """True if the row only states the running balance at one end of the others. The nearest comes first."""
    if [it for it in (row, *others) if any(map(CLOSING_LABEL.match, it.cells))] == [row] and others:
        return True
    others = [it for it in others if len(it.numbers) > 1]
    if len(others) < 2:
        return False
    # A column of one value, such as the account's number, says nothing.
    own = [it for at, it in row.numbers.items() if any(other.numbers.get(at) != it for other in others)]
    has_stray_amount = any(row.kinds[at] == "text" for other in others for at in other.numbers)
    if len(own) != 1 or "text" not in row.kinds or has_stray_amount:
        return False
    for at in others[0].numbers:
        balances = [own[0], *(it.numbers.get(at, math.nan) for it in others)]
        moves = [round(abs(one - other), 6) for one, other in pairwise(balances)]
        amounts = [{abs(it) for column, it in other.numbers.items() if column != at} for other in others]
        # The rows may run either way, so each move is the amount of the row before it or after it.
        fits = all(
            move in one | other for move, (one, other) in zip(moves, pairwise([{0.0}, *amounts]), strict=True)
        )
        if fits and set(moves[1:]) - {0, 1}:  # A column that only counts up is no balance.
            return True
    return False


def _weighted(odds: float, oddness: int) -> float:
    """Lengthens the odds for a row that also looks unlike the others. Odds of 1 show nothing, and stay so."""
    return min(odds, 1e6) * min(odds, 100) ** min(oddness, 4)


def _sums_of_rows_above(rows: list[SampledRow], is_whole: bool, usual: Usual) -> set[SampledRow]:
    """Finds totals and subtotals. A chain is a run of subtotals, each of which confirms the others."""
    found: set[SampledRow] = set()
    chain: list[SampledRow] = []
    start, chain_odds = 0, 1.0
    for at, row in enumerate(rows):
        runs = [(row.sums_above, 0)]
        if chain:
            # A subtotal starts again below the one before it, and a grand total is half of all that is above.
            base, above = chain[-1], row.sums_above.items()
            since = {it: total - base.sums_above[it] - base.numbers.get(it, 0) for it, total in above}
            runs += [(since, start), ({it: total / 2 for it, total in above}, 0)]
        whole, *chained = (
            _odds_of_sum(row, sums, rows[max(it, at - EDGE_ROWS) : at], usual) for sums, it in runs
        )
        if odds := max([whole, *chained]):
            chain, chain_odds = ([*chain, row], chain_odds * odds) if odds > whole else ([row], odds)
            start = at + 1
            is_last = is_whole and all(it.kinds != rows[at - 1].kinds for it in rows[start:][:EDGE_ROWS])
            if odds >= (_ODDS_AT_END if is_last else _ODDS_BETWEEN) or chain_odds >= _ODDS_BETWEEN:
                found.update(chain)
    return found


def _odds_of_sum(row: SampledRow, sums: dict[int, float], others: list[SampledRow], usual: Usual) -> float:
    """Estimates how many rows of data it would take for one to look this much like the others' sum."""
    odds, summed = {}, set()
    for column, own in row.numbers.items():
        # Huge numbers are ids.
        if (miss := abs(own - sums[column])) >= abs(own) * ROUNDING or abs(own) > 1e15:
            continue
        parts = [part for it in others if (part := it.numbers.get(column))]
        if len(parts) > 1 and all(abs(own - it) > 10 * miss + 1e-9 for it in parts):
            summed.add(column)
            chance = abs(own) / max(_step([own, *parts]), miss * 4)
            # A long run of one sign soon outgrows any single value. With both signs it wanders among them.
            is_growing = own > 0 < min(parts) or own < 0 > max(parts)
            has_outgrown = is_growing and abs(own) >= max(10, 1.1 * max(map(abs, parts)))
            grown = 10 ** min(len(parts) - 2, 3) if has_outgrown else 1
            # Columns in proportion, such as a net and a gross amount, add up by one and the same chance.
            odds[tuple(round(it / own, 3) for it in parts)] = chance * grown if is_growing else chance**0.5
    if not odds:
        return 0
    around, labels = usual(others), [row.cells[at] for at in row.filled if row.kinds[at] == "text"]
    points = 4 if any(map(TOTAL.search, labels)) else around.oddness(row)
    # A total has a label, and no date or id of its own. It may have an average, which makes it less sure.
    new = {at for at in row.filled if row.kinds[at] in TYPED and row.cells[at] != others[-1].cells[at]}
    is_dated = any(row.kinds[at] == "time" for at in new)
    doubt = 2000 if not (labels or points) else 50 if 0 in new or is_dated else 10 if new - summed else 1
    return _weighted(math.prod(odds.values()) / (1 if points > 3 else doubt), points)
