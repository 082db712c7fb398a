"""The stain that a DICOM slide states in its steps of preparation."""

from collections.abc import Iterator
from pathlib import Path

import pydicom

from wsi_msi.stain_names import names_another_stain, names_he

_USING_SUBSTANCE = ("424361007", "G-C350")  # SNOMED's code, and its retired twin


def states_another_stain(path: Path) -> bool:
    """Whether it names a stain other than H&E, and no eosin.

    Converters write H&E whatever the slide holds, so that statement is no evidence.
    """
    try:
        substances = list(_substances(path))
    except Exception:  # a fault in these notes leaves the slide to be judged by its colours
        return False
    may_be_he = any("eosin" in name.lower() or names_he(name) for name in substances)
    return not may_be_he and any(map(names_another_stain, substances))


def _substances(path: Path) -> Iterator[str]:
    tags = ["SpecimenDescriptionSequence"]
    for element in pydicom.dcmread(path, stop_before_pixels=True, specific_tags=tags).iterall():
        if element.keyword != "SpecimenPreparationStepContentItemSequence":
            continue
        for item in element.value:
            if item.ConceptNameCodeSequence[0].CodeValue in _USING_SUBSTANCE:
                yield str(item.get("TextValue") or item.ConceptCodeSequence[0].CodeMeaning)
