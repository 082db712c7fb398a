"""Reads a YAML settings file into a record."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

import yaml
from pydantic import AfterValidator, BaseModel, BeforeValidator, ValidationError, ValidationInfo
from pydantic_core import ErrorDetails

from msi_core.errors import InputError, refuse_faults
from msi_core.records import Record
from msi_core.text import read_text

R = TypeVar("R", bound=Record)


def _beside_settings_file(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    return (folder / path.expanduser()).absolute()


SettingsPath = Annotated[Path, AfterValidator(_beside_settings_file)]
"""A path that, when it is written in a settings file, is relative to that file."""


def _folder_or_name(model: object, info: ValidationInfo) -> str:
    folder = _beside_settings_file(Path(str(model)), info)
    return str(folder if info.context and folder.is_dir() else model)


ModelName = Annotated[str, BeforeValidator(_folder_or_name)]
"""A bundle's folder, which is relative in the same way, or a model's name."""


class _NoRepeatsLoader(yaml.SafeLoader):
    """PyYAML lets the later of two equal keys win in silence."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for position, (key, _) in enumerate(node.value):
            if key.value in keys[:position]:
                raise yaml.MarkedYAMLError(
                    problem=f"'{key.value}' is given twice", problem_mark=key.start_mark
                )
        return super().construct_mapping(node, deep)


def load_settings(record: type[R], path: Path | None = None, **overrides: object) -> R:
    """Build `record` from its defaults, then the file, then the overrides that are not None."""
    values = _read_mapping(path) if path else {}
    for key, value in overrides.items():
        if value is not None:
            # An option's path is relative to the working directory, not to the file.
            values[key] = value.absolute() if isinstance(value, Path) else value
    try:
        return record.model_validate(values, context={"folder": path.parent} if path else None)
    except ValidationError as error:
        refuse_faults(path or "settings", [_explain(record, fault) for fault in error.errors()])
        raise


def _read_mapping(path: Path) -> dict[str, object]:
    try:
        values = yaml.load(read_text(path, limit_mb=1), Loader=_NoRepeatsLoader)
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from error
    if values is None:
        return {}
    if not isinstance(values, Mapping):
        raise InputError(f"{path} must hold `key: value` lines")
    return dict(values)


def _explain(record: type[BaseModel], fault: ErrorDetails) -> str:
    key = ".".join(str(part) for part in fault["loc"])
    if fault["type"] != "extra_forbidden":
        message = fault["msg"].removeprefix("Value error, ")
        return f"{key}: {message}" if key else message
    known = _dotted_keys(record)
    same_name = [name for name in known if name.split(".")[-1] == fault["loc"][-1]]
    nearest = same_name or difflib.get_close_matches(key.lower(), known, n=1, cutoff=0)
    return f"unknown setting '{key}'; did you mean '{nearest[0]}'?"


def _dotted_keys(record: type[BaseModel]) -> list[str]:
    keys = []
    for name, field in record.model_fields.items():
        keys.append(name)
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                keys += [f"{name}.{inner}" for inner in _dotted_keys(kind)]
    return keys
