"""How slides are read and cut into tiles."""

from typing import Annotated, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from msi_core.records import Record
from msi_core.settings import SettingsPath

RULES_VERSION = 5
"""In every result's key. Raise it when a change of code, such as a quality rule, moves results."""

PLAUSIBLE_MPP = (0.05, 40.0)  # from 200x to a macro scan; print defaults such as 300 dpi lie beyond

Mpp = Annotated[float, Field(ge=PLAUSIBLE_MPP[0], le=PLAUSIBLE_MPP[1])]
TilePixels = Annotated[int, Field(ge=32, le=2048)]
Triple = tuple[float, float, float]

WHITE_GLASS: Triple = (255, 255, 255)


class SlideHints(Record):
    """What the user knows about one slide that its file may not say."""

    mpp: Mpp | None = None
    """Overrules the file."""
    fallback_mpp: Mpp | None = None
    """Used only if the file states no plausible pixel size, so it is safe on a mixed archive."""
    other_stain: str | None = None
    """The name of its stain, if that is known not to be H&E."""
    known_he: bool = False
    """Settles a doubt about its stain, but does not overrule colours that rule out H&E."""
    scanner: str | None = None
    icc_profiles: dict[str, SettingsPath] = Field(default_factory=dict)
    """By `scanner` or by OpenSlide's name for the vendor. One overrules an embedded profile."""

    def profile_for(self, vendor: str) -> SettingsPath | None:
        profiles = {name.casefold(): path for name, path in self.icc_profiles.items()}
        return profiles.get((self.scanner or "").casefold()) or profiles.get(vendor)


class StainReference(Record):
    """The look to which Macenko's method brings each tile."""

    haematoxylin: Triple
    eosin: Triple
    """Unit vectors of optical density in red, green and blue."""
    strengths: tuple[PositiveFloat, PositiveFloat]
    """The 99th percentile of each stain's concentration."""


class Preprocessing(Record):
    """From slide to network input. A bundle fixes it, and training and scoring share it."""

    tile_px: TilePixels = 256  # Hu et al.
    mpp: Mpp = 0.5  # Hu et al.: 20x
    input_px: TilePixels = 224
    """The part of a tile that the network sees: random in training, central in scoring."""
    min_tissue: float = Field(0.3, gt=0, le=1)
    """The share of a tile that must be tissue."""
    stain: StainReference | None = None
    mean: Triple = (0.0, 0.0, 0.0)
    std: Triple = (255.0, 255.0, 255.0)
    """Of reference H&E tiles, from 0 to 255. Training measures them; the network applies them."""

    @property
    def tile_um(self) -> float:
        return self.tile_px * self.mpp

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if self.input_px > self.tile_px:
            raise ValueError("input_px cannot be larger than tile_px")
        if not 16 <= self.tile_um <= 4096:
            raise ValueError("a tile (tile_px times mpp) must span 16 to 4,096 µm")
        return self


class BagRules(Record):
    """How much of a slide is scored, and how little is too little."""

    size: PositiveInt = 1600  # Hu et al., inference
    floor_mm2: NonNegativeFloat = 0.6  # Hu et al.: the limit of detection is 0.6 to 1.3 mm²
    scant_mm2: NonNegativeFloat = 1.3
