"""Recognises amounts that are written with a currency, such as $5 or 5,00 €."""

import re

import pyarrow.compute as pc

from loader.reading.types.text import Scalars

_SIGN = (
    r"[A-Z]{0,2}[$£¥\u20a0-\u20bf฿]|kr\.?|zł|Kč|Ft"
    r"|USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|CNY|HKD|SGD|INR|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR"
)
_SPACE = "[ \u00a0\u202f]*"
_AMOUNT = re.compile(rf"[\s(+-]*(?:({_SIGN})[\s(+.,-]*9[\W9]*|[.,]?9[\W9]*?({_SIGN})[\s)-]*)")


def currency_of(shape: str) -> str | None:
    """Returns the currency in an amount's shape, which has 9 for each digit: "$9.99" gives "$"."""
    found = _AMOUNT.fullmatch(shape) if len(shape) < 100 else None
    return found and (found[1] or found[2])


def without_currency(text: Scalars, sign: str) -> Scalars:
    shapes = [shape for shape in text.shapes if currency_of(shape) == sign]
    if not shapes:
        return text
    pattern = f"{_SPACE}{re.escape(sign)}{_SPACE}"
    bare = pc.replace_substring_regex(text.array, pattern, "", max_replacements=1)
    return text.with_values(pc.if_else(text.has_shape(shapes), bare, text.array))
