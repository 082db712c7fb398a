"""Reads numbers as people write them, with a decimal point or a decimal comma."""

import math
import re
from collections.abc import Iterable

NUMBER = re.compile(r"[+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][+-]?\d{1,3})?", re.ASCII)

_EITHER_WAY = re.compile(r"[+−-]?[1-9]\d{0,2}([.,])\d{3} ?%?")
_GROUPED = re.compile(
    r"[+-]?[1-9]\d{0,2}(?P<separator>[.,'’ ])\d{3}((?P=separator)\d{3})*"
    r"((?!(?P=separator))[.,]\d+)?"
)


def parse_number(text: str) -> float | None:
    """`0,3` and `30%` give 0.3. A lone point or comma is the decimal sign. None if no number."""
    if not NUMBER.fullmatch(text):
        if text.endswith("%") and text.count("%") == 1:
            percent = parse_number(text[:-1].strip())
            return None if percent is None else percent / 100
        text = text.replace("−", "-")
        if not NUMBER.fullmatch(text) and (grouped := _GROUPED.fullmatch(text)):
            text = text.replace(grouped["separator"], "")
        if not NUMBER.fullmatch(text):
            return None
    number = float(text.replace(",", "."))
    return number if math.isfinite(number) else None


def doubtful_sign(text: str) -> str | None:
    """The point or comma of a number such as `1,250`, which may part decimals or thousands."""
    match = _EITHER_WAY.fullmatch(text)
    return match[1] if match else None


def decimal_signs(texts: Iterable[str]) -> set[str]:
    """The decimal signs of those numbers that leave no doubt about them."""
    clear = (text for text in texts if NUMBER.fullmatch(text) and not doubtful_sign(text))
    return {sign for text in clear for sign in ".," if sign in text}
