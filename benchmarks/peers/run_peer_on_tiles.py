"""One peer on the tiles that wsiseg took, in the peers' own environment.

python run_peer_on_tiles.py PEER SLIDE CORNERS.npy WORK OUT

WORK is a network, whose answers go to OUT/answers.npy in the order of the corners, or `png`.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn

TILE_PX, BATCH, CLASSES = 224, 8, 9
MEAN, STD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]


class ClassToken(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, batch):
        return self.model(batch).last_hidden_state[:, 0]


def load_network(name):
    if name == "dinov2":
        from transformers import AutoModel

        return ClassToken(AutoModel.from_pretrained("facebook/dinov2-small")).eval()
    import timm

    if name == "resnet50":
        return timm.create_model("resnet50.a1_in1k", pretrained=True, num_classes=0).eval()
    # As many classes as Kather's. They are ImageNet's first, which costs the same time.
    network = timm.create_model("resnet18.a1_in1k", pretrained=True)
    head = nn.Linear(network.fc.in_features, CLASSES)
    head.load_state_dict({key: it[:CLASSES] for key, it in network.fc.state_dict().items()})
    network.fc = head
    return network.eval()


def scaled(rgb):
    return (torch.from_numpy(np.array(rgb)).permute(2, 0, 1) / 255 - MEAN) / STD


def trident(slide, corners, network, out):
    import h5py
    from trident import load_wsi
    from trident.patch_encoder_models import CustomInferenceEncoder

    with h5py.File(coords := str(out / "coords.h5"), "w") as h5:
        h5["coords"] = corners
        h5["coords"].attrs.update(
            patch_size=TILE_PX, level0_magnification=10, target_magnification=10
        )
    opened = load_wsi(str(slide), reader_type="openslide", mpp=1, max_workers=0)
    if network is None:
        opened.dump_patches(coords, str(out))
        return None
    encoder = CustomInferenceEncoder("network", network, scaled, torch.float32)
    saved = opened.extract_patch_features(encoder, coords, str(out), "cpu", batch_limit=BATCH)
    with h5py.File(saved) as h5:
        return h5["features"][:]


def lazyslide(slide, corners, network, out):
    import lazyslide as zs
    from wsidata import TileSpec, io, open_wsi

    opened = open_wsi(slide, store=out, reader="openslide", attach_thumbnail=False)
    tiling = TileSpec.from_wsidata(opened, TILE_PX)
    io.add_tiles(opened, "tiles", corners, tiling, np.zeros(len(corners), int))
    return zs.tl.feature_extraction(
        opened, network, transform=scaled, batch_size=BATCH, pbar=False, return_features=True
    )


def tiatoolbox(slide, corners, network, out):
    from PIL import Image
    from tiatoolbox.tools.patchextraction import PointsPatchExtractor

    # Its reader, with the network called directly: its engines choose their own tiles.
    tiles = PointsPatchExtractor(
        slide, corners + (TILE_PX - 1) // 2, (TILE_PX, TILE_PX), pad_constant_values=255
    )
    if network is None:
        for number, rgb in enumerate(tiles):
            Image.fromarray(rgb).save(out / f"{number}.png")
        return None
    with torch.inference_mode():
        batches = np.array_split(range(len(corners)), range(BATCH, len(corners), BATCH))
        return torch.cat(
            [network(torch.stack([scaled(tiles[int(it)]) for it in each])) for each in batches]
        ).numpy()


def main(peer, slide, corners, work, out):
    (out := Path(out)).mkdir()
    network = None if work == "png" else load_network(work).to(memory_format=torch.channels_last)
    run = {"trident": trident, "lazyslide": lazyslide, "tiatoolbox": tiatoolbox}[peer]
    if (answers := run(Path(slide), np.load(corners), network, out)) is not None:
        np.save(out / "answers.npy", answers)


if __name__ == "__main__":
    main(*sys.argv[1:])
