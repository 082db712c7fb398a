"""The parts of a page. All text in them is plain, and is escaped when the page is rendered."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Banner:
    """A warning above the content, which also prints."""

    heading: str
    text: str


SYNTHETIC = Banner(
    "Synthetic data",
    "These results rest on generated data. They say nothing about real patients.",
)
UNVALIDATED = Banner(
    "Unvalidated model",
    "The scores come from a model with no validated threshold for these cases. "
    "A low score does not rule out MSI-H.",
)


@dataclass(frozen=True)
class Picture:
    """An image that travels inside the page."""

    uri: str
    caption: str

    @classmethod
    def of(cls, content: bytes, media_type: str, caption: str) -> Picture:
        """From an encoded image, such as a heatmap with the type `image/png`."""
        return cls(f"data:{media_type};base64,{base64.b64encode(content).decode()}", caption)


@dataclass(frozen=True)
class Cell:
    """A value with smaller text below it, such as its interval."""

    text: str
    detail: str = ""


@dataclass(frozen=True)
class Subheading:
    """A row that heads the rows below it. Its cells fill the table's columns as usual."""

    cells: Sequence[object]


@dataclass(frozen=True)
class DataTable:
    """A cell is text, a `Cell`, a whole number, a float (three decimals) or None (a dash)."""

    columns: Sequence[str]
    rows: Sequence[Sequence[object] | Subheading]
    caption: str = ""
    footnote: str = ""
    text_columns: int = 1
    """How many of the first columns are words, set to the left. The rest are set to the right."""


@dataclass(frozen=True)
class KeyFigure:
    label: str
    value: str
    detail: str = ""


@dataclass(frozen=True)
class KeyFigures:
    """A row of large figures."""

    figures: Sequence[KeyFigure]


Block = str | Picture | DataTable | KeyFigures
"""A string is a paragraph."""


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]
