"""Loads wsiseg's h5 files with CLAM's, TRIDENT's and STAMP's own code, in the peers' environment.

python check_h5.py SLIDE CLAM_FOLDER STAMP_FILE

CLAM_FOLDER holds `h5_files/SLIDE_ID.h5`. The three tools must be importable.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from dataset_modules.dataset_generic import Generic_Split
from stamp.modeling.data import BagDataset
from trident import load_wsi
from trident.IO import read_coords


def main(slide, clam_folder, stamp_file):
    clam = Generic_Split(pd.DataFrame({"slide_id": [slide.stem], "label": [0]}), str(clam_folder))
    clam.load_from_h5(True)
    features, _, corners = clam[0]

    file = clam_folder / "h5_files" / f"{slide.stem}.h5"
    attributes, trident_corners = read_coords(file)
    assert np.array_equal(corners, trident_corners)
    mpp = 10 / attributes["level0_magnification"]
    opened = load_wsi(str(slide), reader_type="openslide", mpp=mpp)
    print("TRIDENT's tiles:", opened.dump_patches(str(file), str(clam_folder), max_patches=8))

    bags = BagDataset(bags=[[stamp_file]], ground_truths=torch.ones(1, 1), transform=None)
    stamp_features, corners_um, count, _ = bags[0]
    assert torch.equal(features, stamp_features)
    assert np.allclose(corners_um, corners * mpp, atol=0.01)
    print(f"All three read {count} tiles of {features.shape[1]} features")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
