"""Small overviews with known masks, drawn apart from the segmenter's own augmentation."""

import cv2
import numpy as np
from PIL import Image

# Ruifrok and Johnston's stain vectors.
HAEMATOXYLIN = np.array([0.65, 0.70, 0.29])
EOSIN = np.array([0.07, 0.99, 0.11])
DAB = np.array([0.27, 0.57, 0.78])
GLASS = (243, 243, 243)


def overview(
    size=(320, 400), *, first=HAEMATOXYLIN, second=EOSIN, strength=1.0, glass=GLASS, seed=0
):
    """An oval of grainy tissue in two stains, and its mask."""
    rng = np.random.default_rng(seed)
    height, width = size
    mask = np.zeros(size, np.uint8)
    cv2.ellipse(mask, (width // 2, height // 2), (width // 3, height // 3), 20, 0, 360, 1, -1)
    grain = cv2.GaussianBlur(rng.normal(size=(*size, 2)), (0, 0), 0.9)
    amounts = 0.45 * np.exp(grain) * mask[..., None] * strength
    density = amounts @ np.array([first, second])
    return (np.array(glass) * np.exp(-density)).round().astype(np.uint8), mask


def with_stroke(rgb, colour, *, width=24, opacity=0.85):
    """The image with a slanting stroke over glass and tissue, and where the stroke is."""
    height, length = rgb.shape[:2]
    stroke = np.zeros((height, length), np.uint8)
    cv2.line(stroke, (20, height // 4), (length - 20, 3 * height // 4), 1, width)
    alpha = cv2.GaussianBlur(stroke.astype(float), (0, 0), 1)[..., None] * opacity
    return (rgb * (1 - alpha) + alpha * colour).round().astype(np.uint8), stroke > 0


def write_segmenter_sheet(folder, *, cases):
    """A sheet for `train segmenter`, with one small image for each letter of `cases`."""
    lines = ["image,mask,case_id"]
    for number, case in enumerate(cases):
        rgb, mask = overview((96, 96), seed=number)
        Image.fromarray(rgb).save(folder / f"{number}.png")
        Image.fromarray(mask).save(folder / f"{number}.mask.png")
        lines.append(f"{number}.png,{number}.mask.png,{case}")
    sheet = folder / "sheet.csv"
    sheet.write_text("\n".join(lines))
    return sheet
