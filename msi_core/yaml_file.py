"""Reads YAML without its traps: `no` is not false, `010` is not eight, and `1:30` is not 90."""

import re
from pathlib import Path
from typing import Any

import yaml

from msi_core.errors import InputError
from msi_core.text import as_it_shows, read_text

MAX_MB = 0.1
MAX_EXPANDED_CHARACTERS = 200_000

_WHOLE = r"[-+]?(0|[1-9][0-9]{0,30})"
_PLAIN_VALUES = {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": _WHOLE,
    "float": rf"({_WHOLE}(\.[0-9]*)?|[-+]?\.[0-9]+)([eE][-+]?[0-9]+)?",
    "merge": "<<",
}


class _Loader(yaml.SafeLoader):
    """All but `_PLAIN_VALUES` stays text, for a record to read by the type of its field."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        None: [
            (f"tag:yaml.org,2002:{kind}", re.compile(rf"({pattern})\Z"))
            for kind, pattern in _PLAIN_VALUES.items()
        ]
    }

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        if getattr(event, "tag", None):
            raise yaml.MarkedYAMLError(problem="tags are not read", problem_mark=event.start_mark)
        return super().compose_node(parent, index)


def read_mapping(path: Path) -> dict[str, Any]:
    """The keys and values of a YAML file. An empty file has none."""
    text = as_it_shows(read_text(path, limit_mb=MAX_MB))
    try:
        root = yaml.compose(text, _Loader)
        if root is None:
            return {}
        _check(path, root)
        values = _Loader("").construct_document(root)
    except yaml.MarkedYAMLError as error:
        marks = [mark for mark in (error.context_mark, error.problem_mark) if mark]
        lines = " to ".join(dict.fromkeys(str(mark.line + 1) for mark in marks))
        problem = error.problem
        if error.problem_mark and text.startswith("\t", error.problem_mark.index):
            problem = "it has a tab; use spaces"
        raise InputError(f"{path} is not valid YAML at line {lines}: {problem}") from error
    # PyYAML lets the last three through: for deep nesting, and for an escape beyond Unicode.
    except (yaml.YAMLError, RecursionError, OverflowError, ValueError) as error:
        raise InputError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(values, dict | None):
        raise InputError(f"{path} must hold `key: value` lines")
    return values or {}


def _check(path: Path, root: yaml.Node) -> None:
    """Refuse aliases that multiply without end, and equal keys, of which the later would win."""
    pending, characters = [root], 0
    while pending:
        node = pending.pop()
        characters += len(node.value)
        if characters > MAX_EXPANDED_CHARACTERS:
            raise InputError(
                f"{path} has aliases that expand past the limit of "
                f"{MAX_EXPANDED_CHARACTERS:,} characters; write its values out"
            )
        if isinstance(node, yaml.SequenceNode):
            pending += node.value
        elif isinstance(node, yaml.MappingNode):
            keys = set()
            for key, value in node.value:
                if isinstance(key, yaml.ScalarNode):
                    if key.value in keys:
                        problem = f"'{key.value}' is given twice"
                        raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                    keys.add(key.value)
                pending += key, value
