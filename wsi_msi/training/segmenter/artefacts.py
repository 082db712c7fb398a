"""Things that a segmenter is apt to get wrong, added to a scene in place."""

import cv2
import numpy as np

from wsi_msi.segmenter.segment import Region
from wsi_msi.training.segmenter.images import (
    UNLABELLED,
    Example,
    Flags,
    Floats,
    Scene,
    blur,
    clouds,
    log_uniform,
    tint,
)
from wsi_msi.training.segmenter.ink import draw_stroke


def restain(scene: Scene, strength: float, rng: np.random.Generator) -> None:
    """Change the stain's strength, saturation and hue, as another lab or scanner would.

    Real ink changes far less. Black ink is often purplish, and would take the colour of nuclei.
    """
    grey = np.full((3, 3), 1 / 3)
    saturation = grey + log_uniform(0.7, 1.4, rng) * (np.eye(3) - grey)
    balance = np.diag([log_uniform(0.6, 1.3, rng), 1, log_uniform(0.75, 1.2, rng)])
    change = balance @ saturation
    if (scene.mask == Region.MARKER).any():
        change = 0.3 * change + 0.7 * np.eye(3)
    scene.density = np.asarray(cv2.transform(scene.density, strength * change), np.float32)
    # Asking for tissue that has faded out of sight would teach the network to invent it.
    green = scene.density[..., 1]
    grain = cv2.blur(np.abs(green - cv2.blur(green, (5, 5))), (13, 13))
    gone = (grain < 0.003) & (cv2.blur(green, (13, 13)) < 0.04)
    scene.mask[gone & (scene.mask == Region.TISSUE)] = UNLABELLED


def stain_with_pure_dyes(scene: Scene, rng: np.random.Generator) -> None:
    """Restain in Ruifrok and Johnston's vectors, as vivid as stain-normalised images are."""
    shape = scene.mask.shape
    amount = np.maximum(scene.density[..., 1], 0) * log_uniform(0.8, 2.2, rng)
    mottle = rng.uniform(0.03, 0.25) * clouds(shape, log_uniform(1.5, 8, rng), rng)
    nuclear = np.clip(rng.uniform(0.1, 0.75) + mottle, 0, 1)
    scene.density = tint(np.minimum(amount, 1.8) * nuclear, np.array([0.93, 1, 0.41]))
    scene.density += tint(np.minimum(amount, 1.8) * (1 - nuclear), np.array([0.07, 1, 0.11]))


def add_haze(scene: Scene, rng: np.random.Generator) -> None:
    """Tint the glass smoothly, as glare from the tissue and stained mountant do."""
    glare = cv2.blur(scene.density, (41, 41)) * rng.uniform(0, 0.08)
    amount = (1 + 0.5 * clouds(scene.mask.shape, log_uniform(25, 120, rng), rng)) * rng.uniform(
        0, 0.022
    )
    scene.density += glare + tint(amount, np.array([rng.uniform(-0.3, 1), 1, rng.uniform(0.2, 1)]))


def cut_to_core(scene: Scene, rng: np.random.Generator) -> None:
    """Keep only a strip of the tissue, which like a needle core has the shape of a stroke."""
    shape = scene.mask.shape
    strip = blur(draw_stroke(shape, log_uniform(14, 90, rng), rng), 2.5)
    ragged = clouds(shape, log_uniform(3, 12, rng), rng) * rng.uniform(0, 0.15)
    kept = (strip > 0.1) & (strip + ragged > 0.5)
    scene.density *= tint(blur(kept.astype(np.float32), rng.uniform(0.3, 0.8)), np.ones(3))
    scene.mask[~kept] = Region.BACKGROUND


def _part_of_tissue(scene: Scene, rng: np.random.Generator) -> Floats:
    """The share, 0 to 1, of ragged patches, of a winding band, of the surface, or of all of it."""
    shape, tissue = scene.mask.shape, scene.mask == Region.TISSUE
    form = rng.choice(["patches", "band", "surface", "all"], p=[0.45, 0.2, 0.15, 0.2])
    if form == "patches":
        depth = clouds(shape, log_uniform(15, 70, rng), rng) - rng.uniform(-0.3, 1.0)
    elif form == "band":
        depth = 3 * (rng.uniform(0.2, 0.6) - np.abs(clouds(shape, log_uniform(40, 90, rng), rng)))
    elif form == "surface":
        from_glass_px = cv2.distanceTransform(tissue.astype(np.uint8), cv2.DIST_L2, 3)
        depth = 2 - 2 * np.minimum(from_glass_px / np.float32(log_uniform(6, 40, rng)), 2)
    else:
        depth = np.full(shape, 2, np.float32)
    depth += rng.uniform(0.1, 0.45) * clouds(shape, 4, rng)
    return np.asarray(np.clip(depth * rng.uniform(1, 4), 0, 1) * tissue, np.float32)


def _dye(scene: Scene, absorbance: list[float], darkness: float, rng: np.random.Generator) -> None:
    """Restain part of the tissue. Unlike ink, a stain keeps to the tissue and shows its grain."""
    share = _part_of_tissue(scene, rng)
    if not share.any():
        return
    green = np.maximum(scene.density[..., 1], 0)
    usual = max(float(np.percentile(green[share > 0], 60)), 0.15)
    # Packed cells fill the gaps of looser tissue, so its pattern is flattened, but lumina stay.
    pattern = np.minimum(green / usual, 1.6) ** rng.uniform(0.4, 1)
    grain = clouds(green.shape, rng.uniform(1.2, 2.5), rng) * log_uniform(0.03, 0.2, rng)
    scene.density *= tint(1 - share, np.ones(3))
    scene.density += tint(darkness * pattern * np.exp(grain) * share, np.array(absorbance))


def add_dense_cells(scene: Scene, rng: np.random.Generator) -> None:
    """Turn tissue dark purple, as packed tumour, lymphocytes and epidermis are."""
    red = rng.uniform(0.42, 0.9)
    _dye(scene, [red, 1, rng.uniform(0.3, 0.68)], rng.uniform(0.8, 2.0), rng)


def add_dab(scene: Scene, rng: np.random.Generator) -> None:
    """Turn tissue brown. IHC must reach the stain check as tissue to be refused for its stain."""
    _dye(scene, [rng.uniform(0.55, 0.85), 1, rng.uniform(1.05, 1.35)], rng.uniform(0.6, 1.7), rng)


def add_blood(scene: Scene, rng: np.random.Generator) -> None:
    """Turn tissue red."""
    # From the vivid pink of a colour-corrected scan to the dull red of an uncorrected one.
    dullness = rng.uniform(-0.03, 0.36)
    _dye(scene, [dullness, 1, dullness + rng.uniform(0.35, 0.6)], rng.uniform(0.8, 1.9), rng)


def make_vivid(scene: Scene, rng: np.random.Generator) -> None:
    """Turn all tissue the hot pink that a scanner's profile makes of muscle and congested organs.

    Such pink is out of sRGB's range, so red is clipped and keeps none of the tissue's grain.
    """
    green = np.maximum(scene.density[..., 1], 0)
    usual = max(float(np.percentile(green, 80)), 0.2)
    amount = np.minimum(green * rng.uniform(0.6, 1.6) / usual, 2.2)
    pink = tint(amount, np.array([rng.uniform(-0.05, 0.12), 1, rng.uniform(0.3, 0.65)]))
    scene.density = np.where((scene.mask == Region.BACKGROUND)[..., None], scene.density, pink)


def add_fat(scene: Scene, rng: np.random.Generator) -> None:
    """Turn part of the tissue into fat cells: clear, with thin stained walls, and still tissue."""
    shape = scene.mask.shape
    cell_px = log_uniform(6, 24, rng)
    centres = (rng.random(shape) > 1 / cell_px**2).astype(np.uint8)
    _, cells = cv2.distanceTransformWithLabels(centres, cv2.DIST_L2, 3)
    walls = cv2.morphologyEx(
        cells.astype(np.float32), cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)
    )
    kept = blur((walls > 0).astype(np.float32), 0.6) * rng.uniform(0.15, 0.7)
    fatty = (clouds(shape, 50, rng) > rng.uniform(-1.5, 0.5)) & (scene.mask == Region.TISSUE)
    scene.density *= tint(np.where(fatty, kept, np.float32(1)), np.ones(3))


def add_dirt(scene: Scene, rng: np.random.Generator) -> None:
    """Dust, a coverslip's edge, the rim of a bubble or a smudge. None changes a label."""
    height, width = scene.mask.shape
    canvas = np.zeros((height, width), np.uint8)
    x, y = int(rng.integers(width)), int(rng.integers(height))
    kind = rng.choice(["dust", "edge", "bubble", "smudge"], p=[0.35, 0.35, 0.15, 0.15])
    darkness, softness_px = log_uniform(0.1, 1.3, rng), rng.uniform(0.4, 1.2)
    if kind == "dust":
        for x, y in rng.integers(0, (width, height), (rng.integers(1, 12), 2)).tolist():
            axes = (int(rng.integers(1, 5)), int(rng.integers(1, 3)))
            cv2.ellipse(canvas, (x, y), axes, rng.uniform(0, 180), 0, 360, 1, cv2.FILLED)
        darkness *= 2
    elif kind == "edge":
        angle = rng.integers(2) * np.pi / 2 + rng.normal(0, 0.05)
        dx, dy = int(2 * width * np.cos(angle)), int(2 * height * np.sin(angle))
        thickness = int(log_uniform(1, 9, rng))
        cv2.line(canvas, (x - dx, y - dy), (x + dx, y + dy), 1, thickness)
        darkness = min(darkness, 2.5 / thickness)
    elif kind == "bubble":
        cv2.circle(canvas, (x, y), int(rng.integers(8, 90)), 1, int(rng.integers(1, 3)))
    else:
        cv2.circle(canvas, (x, y), int(rng.integers(5, 50)), 1, cv2.FILLED)
        darkness, softness_px = rng.uniform(0.03, 0.22), rng.uniform(1, 6)
    amount = blur(canvas.astype(np.float32), softness_px) * darkness
    scene.density += tint(amount, 1 + rng.normal(0, 0.05) * np.array([-1, 0, 1]))


def add_smear(scene: Scene, rng: np.random.Generator) -> None:
    """Wipe marks, scratches or a spray of mountant: as faint and grainy as fat, yet only glass."""
    height, width = shape = scene.mask.shape
    if rng.random() < 0.7:
        length_px = log_uniform(15, 120, rng)
        across_px = log_uniform(1, 6, rng)
        warp = cv2.getRotationMatrix2D((width / 2, height / 2), rng.uniform(0, 180), 1)
        warp /= np.array([[length_px], [across_px]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        noise = rng.standard_normal((64, 64), np.float32)
        marks = cv2.warpAffine(noise, warp, (width, height), None, flags, cv2.BORDER_WRAP)
        marks = np.maximum(marks - rng.uniform(-0.5, 1), 0)
    else:
        drops = rng.random(shape) < log_uniform(0.002, 0.03, rng)
        marks = 6 * blur(drops.astype(np.float32), rng.uniform(0.6, 1.5))
    extent = np.clip(clouds(shape, log_uniform(30, 120, rng), rng) + rng.uniform(0, 1), 0, 1)
    grey_or_tan = np.array([rng.uniform(0.75, 1.1), 1, rng.uniform(0.9, 1.3)])
    scene.density += tint(marks * extent * log_uniform(0.02, 0.2, rng), grey_or_tan)


def _beyond_scan(shape: tuple[int, ...], rng: np.random.Generator) -> Flags:
    """One side or one corner of the image, cut off square."""
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    below = (rows > rng.integers(shape[0])) ^ (rng.random() < 0.5)
    right = (columns > rng.integers(shape[1])) ^ (rng.random() < 0.5)
    choices = [below, right, below & right, below | right]
    return np.broadcast_to(choices[rng.integers(len(choices))], shape)


def add_padding(example: Example, rng: np.random.Generator) -> None:
    """Fill part of the image with the flat white, grey or black that stands for unscanned area."""
    beyond = _beyond_scan(example.mask.shape, rng)
    example.rgb[beyond] = rng.choice([255, 0, int(rng.integers(190, 255))], p=[0.4, 0.4, 0.2])
    example.mask[beyond] = Region.BACKGROUND
