"""DICOM whole-slide series, with as few attributes as OpenSlide and wsidicom accept."""

import math

import imagecodecs
import numpy as np
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate

from tests.builders.slides import shrunk, tiles_of
from tests.builders.vendors import ycbcr_jpeg2000

TILE_PX = 256

# The transfer syntax, the photometric interpretation, and how a tile is encoded.
ENCODINGS = {
    "jpeg": (
        uid.JPEGBaseline8Bit,
        "YBR_FULL_422",
        lambda tile: imagecodecs.jpeg8_encode(tile, 92, subsampling="422"),
    ),
    "jpeg that openslide refuses": (
        uid.JPEGBaseline8Bit,
        "YBR_FULL",
        lambda tile: imagecodecs.jpeg8_encode(tile, 92, subsampling="444"),
    ),
    "jpeg 2000": (
        uid.JPEG2000,
        "YBR_ICT",
        lambda tile: imagecodecs.jpeg2k_encode(tile, 45, codecformat="j2k", reversible=False),
    ),
    "jpeg 2000 from aperio": (uid.JPEG2000, "YBR_ICT", ycbcr_jpeg2000),
    "jpeg-ls": (uid.JPEGLSLossless, "RGB", imagecodecs.jpegls_encode),
}


def write_series(folder, pixels, mpp=2.0, *, name="{}.dcm", missing=None, **options):
    """A label, an overview and two levels, in that order of names. Returns their files."""
    folder.mkdir(exist_ok=True)
    encode = ENCODINGS[options.get("encoding", "jpeg")][2]
    dark = np.zeros((256, 256, 3), np.uint8)
    images = [("LABEL", dark, 20), ("OVERVIEW", dark, 30)]
    images += [("VOLUME", shrunk(pixels, factor), mpp * factor) for factor in (4, 1)]
    files = [folder / name.format(number) for number in range(len(images))]
    for file, (kind, image, its_mpp) in zip(files, images, strict=True):
        frames = [None if missing and missing(tile) else encode(tile) for tile in tiles_of(image)]
        write_instance(file, frames, image.shape[1::-1], its_mpp, kind=kind, series=name, **options)
    return files


def write_instance(
    path, frames, size, mpp, *, kind="VOLUME", series="", encoding="jpeg", profile=None, **changes
):
    """One image from its encoded tiles, row by row. It is sparse if any of them is None."""
    syntax, photometric, _ = ENCODINGS[encoding]
    stored = [index for index, frame in enumerate(frames) if frame is not None]
    sparse = len(stored) < len(frames)
    measures = _item(PixelSpacing=[f"{mpp / 1000:.8g}"] * 2, SliceThickness=0.001)
    optical_path = _item(OpticalPathIdentifier="1", **({"ICCProfile": profile} if profile else {}))
    dataset = _item(
        SOPClassUID=uid.VLWholeSlideMicroscopyImageStorage,
        SOPInstanceUID=_uid("instance", series, path.name),
        StudyInstanceUID=_uid("study"),
        SeriesInstanceUID=_uid("series", series),
        FrameOfReferenceUID=_uid("frame", series),
        Modality="SM",
        PatientName="Secret^Patient",
        ImageType=["ORIGINAL", "PRIMARY", kind, "NONE"],
        DimensionOrganizationType="TILED_SPARSE" if sparse else "TILED_FULL",
        TotalPixelMatrixColumns=size[0],
        TotalPixelMatrixRows=size[1],
        TotalPixelMatrixFocalPlanes=1,
        ImagedVolumeWidth=size[0] * mpp / 1000,
        ImagedVolumeHeight=size[1] * mpp / 1000,
        ImagedVolumeDepth=1,
        NumberOfOpticalPaths=1,
        NumberOfFrames=len(stored),
        Rows=TILE_PX,
        Columns=TILE_PX,
        SamplesPerPixel=3,
        PhotometricInterpretation=photometric,
        PlanarConfiguration=0,
        BitsAllocated=8,
        BitsStored=8,
        HighBit=7,
        PixelRepresentation=0,
        OpticalPathSequence=[optical_path],
        SharedFunctionalGroupsSequence=[_item(PixelMeasuresSequence=[measures])],
        PixelData=encapsulate([frames[index] for index in stored]),
    )
    if sparse:
        across = math.ceil(size[0] / TILE_PX)
        dataset.PerFrameFunctionalGroupsSequence = [_place(*divmod(i, across)) for i in stored]
    dataset.update(changes)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.save_as(path, enforce_file_format=True)
    return path


def stained_with(*substances):
    """The attribute that holds one step of staining. A name in a list is given as a code."""
    using = [_item(CodeValue="424361007", CodingSchemeDesignator="SCT")]
    items = [
        _item(ConceptNameCodeSequence=using, TextValue=name)
        if isinstance(name, str)
        else _item(ConceptNameCodeSequence=using, ConceptCodeSequence=[_item(CodeMeaning=name[0])])
        for name in substances
    ]
    step = _item(SpecimenPreparationStepContentItemSequence=items)
    return {"SpecimenDescriptionSequence": [_item(SpecimenPreparationSequence=[step])]}


def _place(row, column):
    position = _item(
        RowPositionInTotalImagePixelMatrix=row * TILE_PX + 1,
        ColumnPositionInTotalImagePixelMatrix=column * TILE_PX + 1,
        ZOffsetInSlideCoordinateSystem=0,
    )
    return _item(PlanePositionSlideSequence=[position])


def _item(**attributes):
    item = Dataset()
    item.update(attributes)
    return item


def _uid(*parts):
    return uid.generate_uid(entropy_srcs=parts)
