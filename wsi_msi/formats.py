"""The names of slide files."""

from pathlib import Path

SLIDE_SUFFIXES = frozenset(
    {".avs", ".bif", ".btf", ".czi", ".dcm", ".mrxs", ".ndpi", ".scn", ".svs", ".svslide"}
    | {".tf2", ".tf8", ".tif", ".tiff", ".vms", ".vmu"}
)
# OpenSlide reads none of these. A .vsi file would pass for a TIFF of the label and a preview.
CLOSED_SUFFIXES = frozenset({".i2syntax", ".isyntax", ".kfb", ".sdpc", ".vsi"})
PICTURE_SUFFIXES = frozenset({".jpeg", ".jpg", ".png"})


def slide_id_of(path: Path) -> str:
    """The file's name less its format extension: `S1.1.svs` is `S1.1`, and `a.ome.tiff` is `a`."""
    if path.suffix.lower() not in SLIDE_SUFFIXES | PICTURE_SUFFIXES:
        return path.name
    stem = Path(path.stem)
    return stem.stem if stem.suffix.lower() == ".ome" else path.stem


def tile_files(folder: Path) -> list[Path]:
    """The pictures in a folder of ready tiles, and in those within it."""
    suffixes = PICTURE_SUFFIXES | {".tif", ".tiff", ".webp"}
    files = (file for file in folder.rglob("[!.]*") if file.suffix.lower() in suffixes)
    return [file for file in files if "/." not in f"/{file.relative_to(folder).as_posix()}"]
