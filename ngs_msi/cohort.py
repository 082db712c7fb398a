"""A tumour and normal pair as training and studies take it."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class ReadCase:
    """One case's files, and what is known of it."""

    case_id: str
    patient_id: str
    tumor: Path
    normal: Path
    is_msi: bool | None = None
    tumor_percent: float | None = None
