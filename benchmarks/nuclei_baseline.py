"""The usual scikit-image recipe for nuclei, at 0.25 µm/px."""

import numpy as np
from scipy import ndimage
from skimage import color, feature, filters, morphology, segmentation


def baseline_nuclei(rgb):
    haematoxylin = filters.gaussian(color.rgb2hed(rgb)[..., 0], sigma=2)
    mask = ndimage.binary_fill_holes(haematoxylin > filters.threshold_otsu(haematoxylin))
    mask = morphology.opening(mask, morphology.disk(3))
    distance = filters.gaussian(ndimage.distance_transform_edt(mask), sigma=2)
    peaks = feature.peak_local_max(distance, min_distance=7, labels=mask)
    markers = np.zeros(mask.shape, np.int32)
    markers[tuple(peaks.T)] = np.arange(1, len(peaks) + 1)
    return segmentation.watershed(-distance, markers, mask=mask)
