"""A drawn mammogram with known specks, and the formats that one may come in."""

import cv2
import imagecodecs
import numpy as np
import pydicom
from pydicom import uid
from pydicom.encaps import encapsulate

MPP = 200
PATIENT = "Zzyzx^Quentin"
ENCODERS = {
    uid.JPEGLosslessSV1: lambda grey: imagecodecs.jpeg8_encode(
        grey, lossless=True, bitspersample=12
    ),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: lambda grey: imagecodecs.jpeg2k_encode(
        grey, codecformat="j2k", reversible=True, bitspersample=12
    ),
}


def grid_of_specks(x_mm, y_mm, columns, rows, step_mm=2.0):
    return [(x_mm + step_mm * x, y_mm + step_mm * y) for x in range(columns) for y in range(rows)]


def drawn_film(specks_mm=(), mpp=MPP, height=40):
    """12 bits, 80 x 100 mm: a breast on the left edge, and a label with dots on it top right.

    A speck is 350 µm wide, and so faint that 8 bits would show only two or three grey levels.
    """
    y, x = (np.indices((100_000 // mpp, 80_000 // mpp)) + 0.5) * mpp / 1000
    thickness = np.sqrt(np.clip(1 - (x / 55) ** 2 - ((y - 55) / 42) ** 2, 0, None))
    grey = 100 + 3000 * thickness
    grey[(x > 55) & (y < 20)] = 3800
    for at_x, at_y in [*specks_mm, *grid_of_specks(65, 8, 2, 2)]:
        grey += height * np.exp(-((x - at_x) ** 2 + (y - at_y) ** 2) / (2 * 0.15**2))
    # Even noise has no outliers, so that no speck appears by chance.
    noise = np.random.default_rng(0).permuted(np.resize([-2, 2], x.shape))
    return (grey + noise).round().astype(np.uint16)


def write_picture(path, grey):
    assert cv2.imwrite(str(path), grey)
    return path


def write_dicom(path, grey, inverted=False, syntax=uid.ExplicitVRLittleEndian, **fields):
    file = pydicom.Dataset()
    file.SOPClassUID = uid.DigitalMammographyXRayImageStorageForPresentation
    file.Modality, file.PatientName, file.PatientID = "MG", PATIENT, PATIENT
    stored = 4095 - grey if inverted else grey
    file.set_pixel_data(stored, "MONOCHROME1" if inverted else "MONOCHROME2", 12)
    file.file_meta.TransferSyntaxUID = syntax
    if syntax in ENCODERS:
        file.PixelData = encapsulate([bytes(ENCODERS[syntax](stored))])
        file["PixelData"].VR = "OB"
    file.update({"ImagerPixelSpacing": [MPP / 1000] * 2} | fields)
    file.save_as(path, enforce_file_format=True)
    return path
