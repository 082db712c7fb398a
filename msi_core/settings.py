"""Reads a YAML settings file into a record."""

import difflib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ValidationError, ValidationInfo
from pydantic_core import ErrorDetails

from msi_core.errors import FAULTS_SHOWN, refuse_faults
from msi_core.records import Record
from msi_core.yaml_file import read_mapping


def _beside_settings_file(path: Path, info: ValidationInfo) -> Path:
    if info.context:  # The file may have been written on Windows.
        path = Path(str(path).replace("\\", "/"))
    if "\0" in str(path):
        raise ValueError("no path can hold that character")
    folder: Path = (info.context or {}).get("folder", Path())
    # Unlike Path's own, this expanduser leaves the ~name of an unknown user as it is.
    return (folder / os.path.expanduser(path)).absolute()  # noqa: PTH111


SettingsPath = Annotated[Path, AfterValidator(_beside_settings_file)]
"""A path that, when it is written in a settings file, is relative to that file."""


def _folder_or_name(model: object, info: ValidationInfo) -> object:
    if not isinstance(model, str | Path):
        return model
    folder = _beside_settings_file(Path(model), info)
    return str(folder if info.context and os.path.isdir(folder) else model)  # noqa: PTH112


ModelName = Annotated[str, BeforeValidator(_folder_or_name)]
"""A bundle's folder, which is relative in the same way, or a model's name."""


def load_settings[R: Record](
    record: type[R], path: Path | str | None = None, **overrides: object
) -> R:
    """Build `record` from its defaults, then the file, then the overrides that are not None."""
    values = read_mapping(Path(path)) if path else {}
    for key, value in overrides.items():
        if value is not None:
            # An option's path is relative to the working directory, not to the file.
            values[key] = value.absolute() if isinstance(value, Path) else value
    context = {"folder": Path(path).parent} if path else None
    try:
        settings = record.model_validate(values, context=context)
    except ValidationError as error:
        faults = error.errors()
        # Finding the nearest key is slow, and another program's file has thousands of unknown ones.
        shown = [_explain(record, fault) for fault in faults[:FAULTS_SHOWN]]
        refuse_faults(path or "settings", shown + [fault["msg"] for fault in faults[FAULTS_SHOWN:]])
        raise
    misread = _switches_read_as_numbers(values, settings)
    refuse_faults(
        path or "settings", [f"{key} takes a number, not true or false" for key in misread]
    )
    return settings


def _switches_read_as_numbers(values: dict[str, object], settings: BaseModel) -> Iterator[str]:
    """Pydantic reads `capacity: false`, which was meant as no limit, as a capacity of 0."""
    for key, given in values.items():
        read = getattr(settings, key, None)
        if isinstance(given, bool) and type(read) in (int, float):
            yield key
        elif isinstance(given, dict) and isinstance(read, BaseModel):
            yield from (f"{key}.{inner}" for inner in _switches_read_as_numbers(given, read))


def _explain(record: type[BaseModel], fault: ErrorDetails) -> str:
    key = ".".join(str(part) for part in fault["loc"])
    if fault["type"] == "extra_forbidden":
        return _suggest(key, _dotted_keys(record))
    message = fault["msg"].removeprefix("Value error, ")
    if fault["type"] in ("string_type", "path_type") and isinstance(fault["input"], int | float):
        message = f"put {fault['input']} in quotation marks, as this is text"
    elif fault["input"] is None:
        message = f"it has no value ({message}); give it one, or leave the key out"
    return f"{key}: {message}" if key else message


def _suggest(key: str, known: list[str]) -> str:
    if key in known:
        *parents, name = key.split(".")
        return f"unknown setting '{key}'; write '{name}' indented under '{parents[-1]}:'"

    def likeness(other: str) -> float:
        """The last part counts most, so that a key is also found under the wrong parent."""
        names = key.lower().split(".")[-1], other.split(".")[-1]
        whole = difflib.SequenceMatcher(None, key.lower(), other).ratio()
        return 3 * difflib.SequenceMatcher(None, *names).ratio() + whole

    return f"unknown setting '{key}'; did you mean '{max(known, key=likeness)}'?"


def _dotted_keys(record: type[BaseModel]) -> list[str]:
    keys = []
    for name, field in record.model_fields.items():
        keys.append(name)
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                keys += [f"{name}.{inner}" for inner in _dotted_keys(kind)]
    return keys
