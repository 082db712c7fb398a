"""How a bundle remembers its training cases without naming them."""

from collections.abc import Iterable

from msi_core.fingerprint import digest
from wsi_msi.model import SeenCases

_HASH_DIGITS = 16


def remember(patient_ids: Iterable[str], fingerprints: Iterable[str]) -> SeenCases:
    """The record of these patients and slides."""
    return SeenCases(patients=_hashes(patient_ids), slides=_hashes(fingerprints))


class Memory:
    """Tells whether a model was trained on a case, even one that has since been renamed."""

    def __init__(self, seen: SeenCases) -> None:
        self._patients = frozenset(seen.patients)
        self._slides = frozenset(seen.slides)

    def has_seen(self, patient_id: str, fingerprints: Iterable[str]) -> bool:
        same_patient = not self._patients.isdisjoint(_hashes([patient_id]))
        return same_patient or not self._slides.isdisjoint(_hashes(fingerprints))


def _hashes(identifiers: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted({digest("seen", text)[:_HASH_DIGITS] for text in identifiers}))
