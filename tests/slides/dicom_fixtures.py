"""Small DICOM whole-slide series, as scanners and converters write them."""

import imagecodecs
import numpy as np
import pydicom
from pydicom import uid
from pydicom.encaps import encapsulate

from tests.slides.scene import (
    MPP,
    ODD_SIZE,
    TILE_PX,
    UNSCANNED_PX,
    Written,
    jpeg,
    jpeg_2000,
    jpeg_tiles,
    label,
    padded,
    scene,
    unmarked_rgb_jpeg,
    ycbcr,
)
from wsiseg.slides.multifile import WHOLE_SLIDE_DICOM

JPEG = jpeg, uid.JPEGBaseline8Bit, "YBR_FULL_422"
MARGIN_PX = 40


def dicom(folder, coding=JPEG, sparse=False, pad=False, parts=1, fragments=1):
    """A file for each level and one for the label. Pixels are taller than they are wide."""
    # Of one length, so that tests which cut the file at given offsets cut the same fields.
    mpp, series = (MPP, 0.55), uid.generate_uid().ljust(64, "1")
    encode, syntax, photometric = coding
    images = [("VOLUME", by, scene(ODD_SIZE, by)) for by in (1, 2, 4)]
    for kind, by, rgb in [*images, ("LABEL", 12, label(TILE_PX, TILE_PX))]:
        margin = MARGIN_PX if pad and by > 1 else 0
        if margin:
            rgb = padded(np.pad(rgb, [(margin, 0), (margin, 0), (0, 0)]))
        skip = UNSCANNED_PX.coarser(by) if sparse and kind == "VOLUME" else None
        tiles = {tile: stream for tile, stream in jpeg_tiles(rgb, skip, encode) if stream}
        measures = _item(PixelSpacing=[f"{size * by / 1000:.8f}" for size in mpp[::-1]])
        x, y = (f"{20 - size * (by * (0.5 - margin)) / 1000:.8f}" for size in mpp[::-1])
        image = _item(
            SOPClassUID=WHOLE_SLIDE_DICOM,
            SOPInstanceUID=uid.generate_uid(),
            SeriesInstanceUID=series,
            ImageType=["ORIGINAL", "PRIMARY", kind, "NONE"],
            DimensionOrganizationType="TILED_SPARSE" if skip else "TILED_FULL",
            SharedFunctionalGroupsSequence=[_item(PixelMeasuresSequence=[measures])],
            TotalPixelMatrixColumns=rgb.shape[1],
            TotalPixelMatrixRows=rgb.shape[0],
            TotalPixelMatrixOriginSequence=[
                _item(XOffsetInSlideCoordinateSystem=x, YOffsetInSlideCoordinateSystem=y)
            ],
            ImageOrientationSlide=[0, -1, 0, -1, 0, 0],
            Rows=TILE_PX,
            Columns=TILE_PX,
            SamplesPerPixel=3,
            PhotometricInterpretation=photometric,
            PlanarConfiguration=0,
            BitsAllocated=8,
            BitsStored=8,
            HighBit=7,
            PixelRepresentation=0,
        )
        if skip:
            image.PerFrameFunctionalGroupsSequence = [_frame_position(tile) for tile in tiles]
        image.file_meta = pydicom.dataset.FileMetaDataset()
        image.file_meta.TransferSyntaxUID = syntax
        path = folder / f"{kind.lower()}{by}.dcm"
        _save(image, list(tiles.values()), path, parts if by == 1 else 1, fragments)
    return Written(folder / "volume1.dcm", mpp=mpp, unscanned=UNSCANNED_PX if sparse else None)


def _save(image, streams, path, parts, fragments):
    if parts > 1:
        image.ConcatenationUID, image.InConcatenationTotalNumber = uid.generate_uid(), parts
    for part, numbers in enumerate(np.array_split(range(len(streams)), parts)):
        own, image.NumberOfFrames = [streams[number] for number in numbers], len(numbers)
        if parts > 1:
            image.ConcatenationFrameOffsetNumber = int(numbers[0])
        is_compressed = image.file_meta.TransferSyntaxUID.is_compressed
        image.PixelData = encapsulate(own, fragments) if is_compressed else b"".join(own)
        image.save_as(path.with_stem(path.stem + "+" * part), enforce_file_format=True)


def _frame_position(tile):
    position = _item(
        ColumnPositionInTotalImagePixelMatrix=tile.x + 1,
        RowPositionInTotalImagePixelMatrix=tile.y + 1,
    )
    return _item(PlanePositionSlideSequence=[position])


def _item(**fields):
    item = pydicom.Dataset()
    item.update(fields)
    return item


def sparse_dicom(folder):
    return dicom(folder, sparse=True)


def padded_dicom(folder):
    """Its reduced levels begin before the finest one does, and end after it."""
    return dicom(folder, pad=True)


def concatenated_dicom(folder):
    return dicom(folder, parts=2, fragments=3)


def dicom_from_aperio_jpeg_2000(folder):
    """YCbCr, under a label which says that the decoder will make RGB of it."""
    return dicom(folder, (lambda rgb: jpeg_2000(ycbcr(rgb)), uid.JPEG2000, "YBR_ICT"))


def dicom_jpeg_2000(folder):
    return dicom(folder, (lambda rgb: jpeg_2000(rgb, mct=True), uid.JPEG2000, "YBR_ICT"))


def dicom_from_aperio_jpeg(folder):
    return dicom(folder, (unmarked_rgb_jpeg, uid.JPEGBaseline8Bit, "RGB"))


def dicom_jpeg_ls(folder):
    return dicom(folder, (imagecodecs.jpegls_encode, uid.JPEGLSLossless, "RGB"))


def uncompressed_dicom(folder):
    return dicom(folder, (np.ndarray.tobytes, uid.ExplicitVRLittleEndian, "RGB"))


DICOM_WRITERS = [
    *(dicom, sparse_dicom, padded_dicom, concatenated_dicom, dicom_from_aperio_jpeg_2000),
    *(dicom_jpeg_2000, dicom_from_aperio_jpeg, dicom_jpeg_ls, uncompressed_dicom),
]
