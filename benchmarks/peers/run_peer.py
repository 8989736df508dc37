"""One peer on one slide, in the peers' own environment. It leaves `predictions` in OUT/labels.zarr.

python run_peer.py tiatoolbox|monai SLIDE NETWORK OUT LAYOUT [BATCH WORKERS]

NETWORK is a folder of segmentation-models-pytorch, or a file of a convolution's weights. LAYOUT is
`plain` or `channels_last`. Without BATCH and WORKERS it tries several, and prints the fastest.
"""

import shutil
import sys
import time
from pathlib import Path

import numpy as np
import torch

WINDOW, STRIDE = 512, 448
CHOICES = [(1, 0), (4, 0), (8, 0), (1, 1), (4, 1), (4, 2)]


def load_network(path, layout):
    if path.is_dir():
        import segmentation_models_pytorch as smp

        network = smp.from_pretrained(str(path))
    else:
        network = torch.nn.Conv2d(3, 2, 1)
        network.load_state_dict({k: torch.from_numpy(v) for k, v in np.load(path).items()})
    form = torch.channels_last if layout == "channels_last" else torch.contiguous_format
    network.eval().to(memory_format=form)

    @torch.inference_mode()
    def probabilities(batch):
        return network((batch / 255).contiguous(memory_format=form)).softmax(1)

    return probabilities


def tiatoolbox(slide, probabilities, out, batch, workers):
    from tiatoolbox.models import IOSegmentorConfig, SemanticSegmentor
    from tiatoolbox.models.models_abc import ModelABC

    class Model(ModelABC):
        def forward(self, batch):
            return probabilities(batch)

        @staticmethod
        def infer_batch(model, batch_data, *, device):
            return model(batch_data.permute(0, 3, 1, 2)).permute(0, 2, 3, 1).numpy()

        @staticmethod
        def postproc(image):
            return image.argmax(axis=-1).astype(np.uint8)

    level_0 = {"units": "baseline", "resolution": 1.0}
    config = IOSegmentorConfig(
        input_resolutions=[level_0],
        output_resolutions=[level_0],
        patch_input_shape=(WINDOW, WINDOW),
        patch_output_shape=(WINDOW, WINDOW),
        stride_shape=(STRIDE, STRIDE),
        save_resolution=level_0,
    )
    engine = SemanticSegmentor(Model(), batch_size=batch, num_workers=workers, verbose=False)
    engine.run([slide], ioconfig=config, patch_mode=False, save_dir=out, output_type="zarr")
    (out / f"{slide.stem}.zarr").rename(out / "labels.zarr")


def monai(slide, probabilities, out, batch, workers):
    import zarr
    from monai.inferers import PatchInferer, WSISlidingWindowSplitter

    splitter = WSISlidingWindowSplitter(
        WINDOW, WINDOW - STRIDE, filter_fn=lambda patch, location: bool(patch.min() < 220)
    )
    # MONAI reads in one thread, ahead of the network if it has a buffer.
    inferer = PatchInferer(splitter, batch_size=batch, buffer_size=workers)
    merged = inferer(str(slide), probabilities)[0].numpy()
    labels = zarr.open_group(out / "labels.zarr").create_array(
        "predictions", shape=merged.shape[1:], dtype="uint8", chunks=(2048, 2048)
    )
    for top in range(0, labels.shape[0], 2048):
        labels[top : top + 2048] = merged[:, top : top + 2048].argmax(0)


def main(peer, slide, network, out, layout, *choice):
    probabilities, seconds = load_network(Path(network), layout), {}
    # In a search, the first try only warms up, and is overwritten by the second.
    for each in [tuple(map(int, choice))] if choice else [CHOICES[0], *CHOICES]:
        shutil.rmtree(out, ignore_errors=True)
        started = time.perf_counter()
        {"tiatoolbox": tiatoolbox, "monai": monai}[peer](
            Path(slide), probabilities, Path(out), *each
        )
        seconds[each] = time.perf_counter() - started
    print(*min(seconds, key=seconds.get))


if __name__ == "__main__":
    main(*sys.argv[1:])
