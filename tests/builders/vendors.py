"""Small files in four scanners' own formats, after OpenSlide's descriptions of them."""

import itertools
import struct

import cv2
import imagecodecs
import numpy as np
import tifffile

from tests.builders.slides import shrunk, tiles_of

_QUALITY = 92


def write_gt450(path, pixels, mpp, profile):
    """BigTIFF with YCbCr tiles, a second focal plane, and a label and macro with no description."""
    height, width = pixels.shape[:2]
    description = (
        f"Aperio Leica Biosystems GT450 v1.0.1 \n{width}x{height} [0,0,{width}x{height}] "
        f"(256x256) JPEG/YCC Q=91|AppMag = 40|Focus Offset = -0.500000|MPP = {mpp}|Rack = 2"
    )
    jpeg = {"compression": "jpeg", "compressionargs": {"level": _QUALITY}, "metadata": None}
    tiled = {"tile": (256, 256), "description": description, **jpeg}
    planes = [pixels, cv2.blur(pixels, (15, 15))]
    with tifffile.TiffWriter(path, bigtiff=True) as file:
        file.write(planes[0], iccprofile=profile, **tiled)
        # The thumbnail states a pixel size of its own.
        thumbnail = description.replace(f"MPP = {mpp}", f"MPP = {mpp * 8}")
        file.write(shrunk(pixels, 8), description=thumbnail, **jpeg)
        for image in (planes[1], *(shrunk(plane, 4) for plane in planes)):
            file.write(image, **tiled)
        for kind in (1, 9):
            file.write(np.zeros_like(shrunk(pixels, 2)), subfiletype=kind, **jpeg)
    return path


def write_aperio_ycbcr_jpeg2000(path, pixels, mpp):
    """Compression 33003: the tiles hold YCbCr, though the page's tag says RGB."""
    tifffile.imwrite(
        path,
        map(ycbcr_jpeg2000, tiles_of(pixels)),
        shape=pixels.shape,
        dtype="u1",
        tile=(256, 256),
        compression=33003,
        photometric="rgb",
        description=f"Aperio Image Library v10.0.50\nJ2K/YUV16 Q=70|MPP = {mpp}",
        metadata=None,
    )
    return path


def ycbcr_jpeg2000(tile):
    ycbcr = cv2.cvtColor(tile, cv2.COLOR_RGB2YCrCb)[..., [0, 2, 1]].copy()
    return imagecodecs.jpeg2k_encode(ycbcr, 45, codecformat="j2k", mct=False, numthreads=1)


def write_philips(path, pixels, mpp, missing):
    """Every level is padded to whole tiles of 512 px. `missing` tells the tiles to leave out."""
    factors = (1, 2, 4, 8)

    def attribute(name, content):
        return f'<Attribute Name="{name}">{content}</Attribute>'

    def spacing(factor):
        return attribute("DICOM_PIXEL_SPACING", " ".join([f'"{mpp * factor / 1000}"'] * 2))

    def array(kind, contents):
        objects = (f'<DataObject ObjectType="{kind}">{each}</DataObject>' for each in contents)
        return f"<Array>{''.join(objects)}</Array>"

    levels = array("PixelDataRepresentation", map(spacing, factors))
    scan = attribute("PIM_DP_IMAGE_TYPE", "WSI") + spacing(1)
    scan += attribute("PIIM_PIXEL_DATA_REPRESENTATION_SEQUENCE", levels)
    images = attribute("PIM_DP_SCANNED_IMAGES", array("DPScannedImage", [scan]))
    xml = f'<DataObject ObjectType="DPUfsImport">{images}</DataObject>'
    with tifffile.TiffWriter(path, bigtiff=True) as file:
        for factor in factors:
            level = shrunk(pixels, factor)
            file.write(
                (b"" if missing(tile) else _jpeg(tile) for tile in tiles_of(level, 512)),
                shape=(*(side + -side % 512 for side in level.shape[:2]), 3),
                dtype="u1",
                tile=(512, 512),
                compression="jpeg",
                photometric="ycbcr",
                subsampling=(1, 1),
                subfiletype=int(factor > 1),
                description=xml if factor == 1 else f"level={factor}",
                software="Philips DP v1.0",
                metadata=None,
            )
        label = np.zeros((200, 200, 3), np.uint8)
        file.write(label, description="Label", compression="jpeg", metadata=None)
    return path


def write_ndpi(path, pixels, mpp):
    """Each level is one JPEG with restart markers. The width must be a multiple of 256."""
    short, long, rational, signed, real = (3, "H"), (4, "I"), (5, "I"), (9, "i"), (11, "f")
    # Each image's pixels, lens (-1 for the macro image), focal offset and downsample.
    images = [
        (cv2.blur(pixels, (15, 15)), 20, -1200, 1),
        (pixels, 20, 0, 1),
        (shrunk(pixels, 4), 5, 0, 4),
        (np.zeros((200, 576, 3), np.uint8), -1, 0, 1),
    ]
    data, link_at = bytearray(b"II*\0" + bytes(8)), 4  # offsets of directories have 64 bits
    for image, lens, focus, factor in images:
        jpeg = _jpeg(image, cv2.IMWRITE_JPEG_RST_INTERVAL, 8)
        resolution_at, jpeg_at = len(data), len(data) + 8
        data += struct.pack("<II", round(1e4 / mpp / factor * 100), 100) + jpeg
        tags = {
            256: (long, image.shape[1]),
            257: (long, image.shape[0]),
            259: (short, tifffile.COMPRESSION.JPEG),
            262: (short, tifffile.PHOTOMETRIC.YCBCR),
            273: (long, jpeg_at),
            277: (short, 3),
            278: (long, image.shape[0]),
            279: (long, len(jpeg)),
            282: (rational, resolution_at),
            283: (rational, resolution_at),
            296: (short, tifffile.RESUNIT.CENTIMETER),
            65420: (long, 1),
            65421: (real, lens),
            65424: (signed, focus),
        }
        struct.pack_into("<Q", data, link_at, len(data))
        data += struct.pack("<H", len(tags))
        for code, ((kind, form), value) in tags.items():
            data += struct.pack(f"<HHI{form}", code, kind, 1, value).ljust(12, b"\0")
        link_at = len(data)
        data += bytes(8 + 4 * len(tags))  # the link, then each value's upper 32 bits
    path.write_bytes(data)
    return path


MIRAX_STEP_PX = 240  # photos of 256 px overlap by 16


def write_mirax(path, pixels, mpp, corner, fill_rgb, canvas=(32, 48)):
    """Photos of `pixels`. The `corner` at which they start and the `canvas` count in photos."""
    (across, down), side, levels = canvas, 256, 4
    padded = np.pad(pixels, ((0, side), (0, side), (0, 0)), mode="edge")
    images = {
        (corner[0] + x // MIRAX_STEP_PX, corner[1] + y // MIRAX_STEP_PX): padded[y:, x:][
            :side, :side
        ]
        for y in range(0, pixels.shape[0], MIRAX_STEP_PX)
        for x in range(0, pixels.shape[1], MIRAX_STEP_PX)
    }
    data, records = bytearray(300), []
    for level in range(levels):
        records.append([])
        for (x, y), image in sorted(images.items(), key=lambda item: item[0][::-1]):
            jpeg = _jpeg(image)
            records[-1].append(((y * across + x) << level, len(data), len(jpeg), 0))
            data += jpeg
        images = _halved_and_joined(images, fill_rgb)

    red, green, blue = fill_rgb
    lines = ["[GENERAL]", "SLIDE_VERSION=01.03", "SLIDE_ID=generated", "OBJECTIVE_MAGNIFICATION=20"]
    lines += [f"IMAGENUMBER_X={across}", f"IMAGENUMBER_Y={down}"]
    lines += ["[DATAFILE]", "FILE_COUNT=1", "FILE_0=Data0000.dat"]
    lines += ["[HIERARCHICAL]", "INDEXFILE=Index.dat", "HIER_COUNT=1", "NONHIER_COUNT=0"]
    lines += ["HIER_0_NAME=Slide zoom level", f"HIER_0_COUNT={levels}"]
    lines += [f"HIER_0_VAL_{n}_SECTION=LAYER_0_LEVEL_{n}_SECTION" for n in range(levels)]
    for level in range(levels):
        lines += [f"[LAYER_0_LEVEL_{level}_SECTION]", "IMAGE_FORMAT=JPEG"]
        lines += [f"DIGITIZER_WIDTH={side}", f"DIGITIZER_HEIGHT={side}"]
        lines += [f"IMAGE_CONCAT_FACTOR={min(level, 1)}"]
        lines += [f"IMAGE_FILL_COLOR_BGR={blue << 16 | green << 8 | red}"]
        lines += [f"OVERLAP_{axis}={(side - MIRAX_STEP_PX) / 2**level}" for axis in "XY"]
        lines += [f"MICROMETER_PER_PIXEL_{axis}={mpp * 2**level}" for axis in "XY"]
    folder = path.with_suffix("")
    folder.mkdir()
    (folder / "Slidedat.ini").write_text("\n".join(lines))
    (folder / "Index.dat").write_bytes(_mirax_index(b"01.02generated", records))
    (folder / "Data0000.dat").write_bytes(data)
    path.write_bytes(_jpeg(np.zeros((64, 64, 3), np.uint8)))  # only a preview
    return path


def _halved_and_joined(images, fill_rgb):
    """MIRAX's next level: four images make one, overlaps and all."""
    joined = {}
    for (x, y), image in images.items():
        half = len(image) // 2
        whole = joined.setdefault((x // 2, y // 2), np.full_like(image, fill_rgb))
        whole[y % 2 * half :, x % 2 * half :][:half, :half] = shrunk(image, 2)
    return joined


def _mirax_index(preamble, records):
    """Two roots, a pointer for each level, and for each an empty page that leads to a full one."""
    table_at = len(preamble) + 8
    pages_at = table_at + 4 * len(records)
    pointers, pages = [], []
    for items in records:
        here = pages_at + 4 * len(pages)
        pointers.append(here)
        pages += [0, here + 8, len(items), 0, *itertools.chain(*items)]
    return preamble + np.array([table_at, 0, *pointers, *pages], "<i4").tobytes()


def _jpeg(rgb, *options):
    full_colour = (cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444)
    options = (cv2.IMWRITE_JPEG_QUALITY, _QUALITY, *full_colour, *options)
    return cv2.imencode(".jpg", rgb[..., ::-1], options)[1].tobytes()
