"""Checks the ICC profiles that the settings give."""

from collections.abc import Iterable
from difflib import get_close_matches

from msi_core.errors import InputError, describe
from msi_core.fingerprint import sha256_file
from msi_screen.cases import Case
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

    scanners = {s.carried.get("scanner", "").casefold() for case in cases for s in case.slides}
    known = {*scanners, *_VENDORS}
    without_profile = sorted(known - {key.casefold() for key in settings.icc_profiles})
    checksums = {}
    for key, path in settings.icc_profiles.items():
        try:
            ToSrgb(path.read_bytes())
        except (OSError, InputError) as error:
            raise InputError(f"icc_profiles.{key} ({path}): {describe(error)}") from error
        near = get_close_matches(key.casefold(), without_profile, n=1, cutoff=0.75)
        if near and key.casefold() not in known:
            raise InputError(
                f"icc_profiles.{key} names no slide's scanner; did you mean '{near[0]}'? "
                "If not, leave it out for these slides"
            )
        checksums[key] = sha256_file(path)
    return checksums
