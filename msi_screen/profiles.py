"""Checks the ICC profiles that the settings give, and the keys that they stand under."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path

from msi_core.errors import InputError, describe
from msi_core.fingerprint import sha256_file
from msi_screen.cases import Case, SlideEntry
from msi_screen.settings import RunSettings

# OpenSlide's names, which match a file whatever the sheet calls its scanner.
_VENDORS = (
    *("aperio", "argos", "dicom", "generic-tiff", "hamamatsu", "huron", "leica", "mirax"),
    *("philips", "sakura", "trestle", "ventana", "zeiss"),
)


def check_profiles(settings: RunSettings, cases: Iterable[Case]) -> dict[str, str]:
    """The checksum of each profile. A bad one is refused, as is a key that looks misspelt."""
    if not settings.icc_profiles:
        return {}
    from wsi_msi.colour import ToSrgb

    checksums: dict[Path, str] = {}  # Several scanners may share a file.
    for key, path in settings.icc_profiles.items():
        try:
            if path not in checksums:
                ToSrgb(path.read_bytes())
                checksums[path] = sha256_file(path)
        except (OSError, InputError) as error:
            raise InputError(f"icc_profiles.{key} ({path}): {describe(error)}") from error
    slides = (slide for case in cases for slide in case.slides)
    keys, names = _unmatched(settings, slides, _VENDORS)
    for key in keys:
        if near := get_close_matches(key.casefold(), names, n=1, cutoff=0.75):
            raise InputError(
                f"icc_profiles.{key} names no slide's scanner; did you mean '{near[0]}'? "
                "If not, leave it out for these slides"
            )
    return {key: checksums[path] for key, path in settings.icc_profiles.items()}


def unused_profile_notices(
    settings: RunSettings, slides: Iterable[SlideEntry], vendors: Iterable[str] | None = None
) -> list[str]:
    """One for each key that matches nothing. Before the files are scored, any vendor may come."""
    keys, _ = _unmatched(settings, slides, _VENDORS if vendors is None else vendors)
    verb = "would correct" if vendors is None else "corrected"
    return [
        f"icc_profiles.{key} {verb} no slide: none has that scanner in the sheet, or "
        "that vendor in its file."
        for key in keys
    ]


def require_same_profile(settings: RunSettings, path: Path, checksums: Mapping[str, str]) -> None:
    """`InputError` unless the profile at `path` is as it was when `check_profiles` gave these."""
    try:
        checksum = sha256_file(path)
    except FileNotFoundError as error:
        raise InputError(f"the slide's ICC profile has moved or been deleted ({path})") from error
    keys = (key for key, given in settings.icc_profiles.items() if given == path)
    if checksum not in map(checksums.get, keys):
        raise InputError(f"the slide's ICC profile has changed since it was scored ({path})")


def _unmatched(
    settings: RunSettings, slides: Iterable[SlideEntry], vendors: Iterable[str]
) -> tuple[list[str], list[str]]:
    """The keys that name no scanner or vendor, and the scanners and vendors that no key names."""
    names = {slide.carried.get("scanner", "").casefold() for slide in slides} | set(vendors)
    keys = [key for key in settings.icc_profiles if key.casefold() not in names]
    return keys, sorted(names - {key.casefold() for key in settings.icc_profiles})
