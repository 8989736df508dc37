"""From a scanner's colours to sRGB, by the ICC profile in the file."""

import io

import cv2
import numpy as np
from PIL import Image, ImageCms

from wsiseg.errors import SlideError
from wsiseg.geometry import Array

WHITE = (255, 255, 255)


def srgb_transform(icc_profile: bytes) -> ImageCms.ImageCmsTransform | None:
    """None for a profile that is sRGB under another name, as many are: it would only cost time."""
    try:
        profile = ImageCms.ImageCmsProfile(io.BytesIO(icc_profile))
        transform = ImageCms.buildTransform(profile, ImageCms.createProfile("sRGB"), "RGB", "RGB")
    except (OSError, ImageCms.PyCMSError) as error:
        raise SlideError(f"its ICC colour profile cannot be used ({error})") from error
    probe = (np.indices((6, 6, 6)).reshape(3, 1, -1).transpose(1, 2, 0) * 51).astype(np.uint8)
    change = to_srgb(probe, transform).astype(int) - probe
    return transform if np.abs(change).max() > 1 else None


def to_srgb(rgb: Array, transform: ImageCms.ImageCmsTransform) -> Array:
    """Pure white, which also stands for unscanned area, stays white under any profile."""
    srgb = np.array(transform.apply(Image.fromarray(rgb)))
    return cv2.copyTo(rgb, cv2.inRange(rgb, np.array(WHITE), np.array(WHITE)), srgb)
