"""What other labs, scanners and stains would make of some tissue, for fitting the stain check.

All works on absorbances with axes (pixel, channel), in which dyes add up.
"""

from collections.abc import Callable

import numpy as np
from PIL import Image, ImageCms

from wsi_msi.stain_model import Floats
from wsi_msi.training.segmenter.images import Pixels, log_uniform

# Absorbance of red, green and blue: Ruifrok's and Landini's vectors, as scikit-image lists them.
HAEMATOXYLIN = (0.65, 0.70, 0.29)
EOSIN = (0.09, 0.95, 0.28)
DAB = (0.27, 0.57, 0.78)
FAST_RED = (0.21, 0.85, 0.48)
AEC = (0.27, 0.68, 0.68)
ANILINE_BLUE = (0.85, 0.51, 0.11)
AZOCARMINE = (0.09, 0.87, 0.49)
PONCEAU = (0.10, 0.74, 0.67)
ORANGE_G = (0.11, 0.37, 0.92)
LIGHT_GREEN = (0.95, 0.25, 0.20)
METHYLENE_BLUE = (0.83, 0.51, 0.20)
ALCIAN_BLUE = (0.87, 0.46, 0.16)
# These are estimates.
NUCLEAR_FAST_RED = (0.20, 0.85, 0.45)
FUCHSIA_RED = (0.14, 0.93, 0.34)  # the red of most automated stainers, and so of PIN-4
SILVER = (0.56, 0.60, 0.57)
BLOOD = (0.15, 0.78, 0.62)

GLASS = 243


class Section:
    """The structures of an H&E section, to be dyed anew. Each has a mean of 1."""

    def __init__(self, density: Floats, rng: np.random.Generator) -> None:
        self.rng = rng
        # Eosin hardly absorbs red, and haematoxylin absorbs green about as much as red.
        self.nuclei = _about_one(density[:, 0])
        self.cytoplasm = _about_one(density[:, 1] - density[:, 0])
        self.tissue = (self.nuclei + self.cytoplasm) / 2

    def dye(self, structure: Floats, colour: tuple[float, ...], low: float, high: float) -> Floats:
        """A structure in one lab's shade of a dye, at a depth between `low` and `high`."""
        shade = np.multiply(colour, self.rng.lognormal(0, 0.04, 3))
        # A scanner's own colours are often duller than the published ones.
        shade += self.rng.uniform(0, 0.4) * (shade.mean() - shade)
        return np.outer(structure, shade * log_uniform(low, high, self.rng))

    def patches(self, least: float, most: float) -> Floats:
        """From 0 to 1: how much of each pixel is a part that takes up this share of the tissue."""
        lead = self._lead(log_uniform(least, most, self.rng))
        return np.clip(0.5 + lead * log_uniform(0.3, 3, self.rng), 0, 1)

    def counterstain(self) -> Floats:
        """Haematoxylin alone, with the faint brown that a negative IHC has."""
        background = self.dye(self.tissue, DAB, 0.003, 0.05)
        return self.dye(self.nuclei, HAEMATOXYLIN, 0.1, 0.6) + background

    def chromogen(self, colour: tuple[float, ...], least: float, most: float) -> Floats:
        """A reaction in this share of the tissue."""
        return self.dye(self.patches(least, most) * self.tissue, colour, 0.3, 1.8)

    def red_reaction(self, least: float, most: float) -> Floats:
        """It may cover most of the tissue, but unlike eosin it leaves the rest wholly free."""
        colour = (AEC, FAST_RED, FUCHSIA_RED)[self.rng.choice(3, p=(0.15, 0.35, 0.5))]
        amount = self._lead(self.rng.uniform(least, most)) * log_uniform(0.4, 2, self.rng)
        return self.dye(np.clip(amount, 0, 1.5) * self.tissue, colour, 0.4, 2)

    def _lead(self, share: float) -> Floats:
        """Above zero in this share of the pixels, which tend to be of one kind of structure."""
        leaning = self.rng.uniform(-0.5, 1.5) * (self.nuclei - self.cytoplasm)
        rank = leaning + self.rng.standard_normal(len(leaning))
        return rank - np.sort(rank)[int((1 - share) * (len(rank) - 1))]


def _about_one(amount: Floats) -> Floats:
    amount = np.maximum(amount, 0.005)
    return amount / amount.mean()


def _he(s: Section) -> Floats:
    depth = log_uniform(0.2, 0.8, s.rng)
    haematoxylin = s.dye(s.nuclei, HAEMATOXYLIN, 0.15 * depth, 1.5 * depth)
    return haematoxylin + s.dye(s.cytoplasm, EOSIN, 0.7 * depth, depth)


def _red_ihc(s: Section) -> Floats:
    return s.counterstain() + s.red_reaction(0.05, 0.9)


def _pin4(s: Section) -> Floats:
    return s.counterstain() + s.red_reaction(0.02, 0.7) + s.chromogen(DAB, 0.02, 0.3)


def _trichrome(s: Section) -> Floats:
    # The segmenter takes much of the blue for ink, so little of it may be left.
    collagen = s.patches(0.08, 0.8)
    blue = LIGHT_GREEN if s.rng.random() < 0.3 else ANILINE_BLUE
    red = PONCEAU if s.rng.random() < 0.3 else AZOCARMINE
    return (
        s.dye(collagen * s.tissue, blue, 0.4, 1.2)
        + s.dye((1 - collagen) * s.tissue, red, 0.4, 1.2)
        + s.dye(s.nuclei, HAEMATOXYLIN, 0.05, 0.3)
    )


def _reticulin(s: Section) -> Floats:
    fibres = (0.3 + s.patches(0.1, 0.6)) * s.tissue
    return s.dye(fibres, SILVER, 0.4, 1.2) + s.dye(s.nuclei, NUCLEAR_FAST_RED, 0.01, 0.25)


def _giemsa(s: Section) -> Floats:
    return s.dye(s.nuclei, METHYLENE_BLUE, 0.4, 1.5) + s.dye(s.cytoplasm, EOSIN, 0.03, 0.3)


def _alcian_blue(s: Section) -> Floats:
    return s.chromogen(ALCIAN_BLUE, 0.15, 0.8) + s.dye(s.nuclei, NUCLEAR_FAST_RED, 0.1, 0.4)


def _papanicolaou(s: Section) -> Floats:
    mature = s.patches(0.05, 0.5)
    return (
        s.dye(s.nuclei, HAEMATOXYLIN, 0.05, 0.4)
        + s.dye((1 - mature) * s.cytoplasm, LIGHT_GREEN, 0.1, 0.5)
        + s.dye(mature * s.cytoplasm, EOSIN, 0.1, 0.5)
        + s.dye(mature * s.cytoplasm, ORANGE_G, 0.02, 0.3)
    )


def _any_other(s: Section) -> Floats:
    """Two dyes that are not magenta, so that a colour which nobody foresaw is refused too."""
    colours = s.rng.uniform(0.1, 1, (2, 3))
    colours[:, 1] = np.minimum(colours[:, 1], colours[:, ::2].max(axis=1))
    first, second = map(tuple, colours)
    return s.dye(s.nuclei, first, 0.1, 2) + s.dye(s.cytoplasm, second, 0.02, 1)


# H&E is among them, or the model could learn to tell what is simulated from what is real.
STAINS: dict[str, Callable[[Section], Floats]] = {
    "H&E": _he,
    "negative IHC": Section.counterstain,
    "DAB IHC": lambda s: s.counterstain() + s.chromogen(DAB, 0.02, 1),
    "red IHC": _red_ihc,
    "PIN-4": _pin4,
    "trichrome": _trichrome,
    "reticulin": _reticulin,
    "Giemsa": _giemsa,
    "Alcian blue": _alcian_blue,
    "Papanicolaou": _papanicolaou,
    "greyscale": lambda s: np.outer(s.tissue, np.full(3, log_uniform(0.1, 1, s.rng))),
    "any other": _any_other,
}


def he_of_another_lab(density: Floats, rng: np.random.Generator) -> Floats:
    """With more or less of each dye; at times faded, or with blood, pigment or unmasked ink."""
    dyes = np.array([HAEMATOXYLIN, EOSIN])
    amounts = np.maximum(density @ np.linalg.pinv(dyes), 0)
    # The overviews are coarser than a slide's, in which the dyes vary more from pixel to pixel.
    gains = rng.lognormal(0, 0.3, 2) * rng.lognormal(0, rng.uniform(0, 0.5), amounts.shape)
    density = density + amounts * (gains - 1) @ dyes
    section = Section(density, rng)
    if rng.random() < 0.2:
        blood = section.patches(0.08, 1)
        density = density * (1 - blood[:, None]) + section.dye(blood, BLOOD, 0.6, 2.5)
    if rng.random() < 0.25:
        density = density + section.chromogen(tuple(rng.uniform(0.1, 1, 3)), 0.005, 0.06)
    return density * (rng.uniform(0.25, 0.6) if rng.random() < 0.2 else 1)


def ihc_of_another_lab(density: Floats, rng: np.random.Generator) -> Floats:
    """At times with a red chromogen as well, as in a double or triple stain."""
    if rng.random() < 0.4:
        return density + Section(density, rng).red_reaction(0.04, 0.9)
    return density


def scanned_elsewhere(
    density: Floats, correction: ImageCms.ImageCmsTransform, rng: np.random.Generator
) -> Floats:
    """In another scanner's colours, contrast and sharpness, and often colour-corrected."""
    density = density + rng.uniform(-0.5, 0.25) * (density - density.mean(axis=0))
    # Only a scanner whose own colours are dull has a profile that makes them more vivid.
    corrected = rng.random() < 0.4
    vividness = rng.uniform(-0.2, 0 if corrected else 0.4)
    density += vividness * (density - density.mean(axis=1, keepdims=True))
    density *= rng.lognormal(0, 0.05, 3) * min(rng.lognormal(-0.05, 0.5), 2.2)
    if rng.random() < 0.2:
        fat = rng.random(len(density)) < rng.uniform(0.1, 0.6)
        density[fat] *= rng.uniform(0.02, 0.2)
    # Tissue without any dye is not as clear as glass, and stray light greys the darkest colours.
    density += log_uniform(0.003, 0.06, rng) * rng.lognormal(0, 0.1, 3)
    washed_out = rng.random() < 0.1
    stray_light = rng.uniform(0, 0.75 if washed_out else 0.08)
    density = -np.log(stray_light + (1 - stray_light) * np.exp(-density))
    density += rng.normal(0, 0.003, 3) + rng.normal(0, rng.uniform(0, 0.012), density.shape)
    # The last pixel is the glass.
    pixels = _to_pixels(np.vstack([density, np.zeros(3)]))
    if corrected:
        pixels = np.asarray(correction.apply(Image.fromarray(pixels[None])))[0]
    return np.log((pixels[-1] + 1.0) / (pixels[:-1] + 1.0))


def _to_pixels(density: Floats) -> Pixels:
    """The 8-bit colours of these absorbances."""
    return np.clip(GLASS * np.exp(-density), 0, 255).round().astype(np.uint8)
