"""The slides and networks that the timings run on, each made once in the work folder."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import wsiseg
from benchmarks import mosaics

SLIDE_MPP = 0.499
GRID = {"mpp": SLIDE_MPP, "window": 512, "stride": 448, "mean": 0, "std": 1}
U_NET_STEPS = 200


def once(path, make):
    """`make` gets a name to write to, so that a killed run leaves nothing that looks whole."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        make(scratch := path.with_name(f"new-{path.name}"))
        scratch.rename(path)
    return path


def resection(work, side_px, share=0.35):
    """A slide with one disc of GlaS test images, and its layout."""
    mosaic = mosaics.resection(mosaics.glas_images("test"), side_px, SLIDE_MPP, share)
    return once(Path(work, f"resection-{side_px}-{share:g}.svs"), mosaic.write), mosaic


def convolution(work):
    """A 1x1 convolution that finds dark pixels: its weights for the peers, and a model folder."""
    weights = {"weight": np.zeros((2, 3, 1, 1), np.float32), "bias": np.float32([0, 20.1])}
    weights["weight"][1, 0] = -32

    def make(folder):
        graph = helper.make_graph(
            [helper.make_node("Conv", ["rgb", *weights], ["logits"])],
            "convolution",
            [helper.make_tensor_value_info("rgb", TensorProto.FLOAT, [1, 3, 512, 512])],
            [helper.make_tensor_value_info("logits", TensorProto.FLOAT, [1, 2, 512, 512])],
            [numpy_helper.from_array(array, name) for name, array in weights.items()],
        )
        file = Path(work, "convolution.onnx")
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), file)
        wsiseg.import_model(file, folder, classes=["background", "dark"], **GRID)

    file = once(Path(work, "convolution.npz"), lambda path: np.savez(path, **weights))
    return file, once(Path(work, "convolution"), make)


def u_net(work):
    """A ResNet-18 U-Net with scSE: its folder for the peers, and a quantised model folder."""
    saved = once(Path(work, "u-net-smp"), _train_u_net)

    def make(folder):
        wsiseg.import_model(saved, folder, classes=["background", "gland"], **GRID)
        training = sorted((mosaics.DATA / "glas").glob("train_*[0-9].png"))
        assert wsiseg.quantize_model(folder, training, mpp=mosaics.GLAS_MPP).has_checked_int8

    return saved, once(Path(work, "u-net"), make)


def _train_u_net(folder):
    """Briefly, on the GlaS training images: enough for int8 to have something to get wrong."""
    import segmentation_models_pytorch as smp
    import torch

    from wsiseg.training.fit import half_precision, schedule
    from wsiseg.training.meanings import Meanings
    from wsiseg.training.patches import PatchSampler
    from wsiseg.training.pool import Pool, pieces_of
    from wsiseg.training.scores import as_batch

    torch.manual_seed(0)
    network = smp.Unet("tu-resnet18.tv_in1k", 5, True, decoder_attention_type="scse", classes=2)
    network.to(memory_format=torch.channels_last)
    optimiser, rng = torch.optim.AdamW(network.parameters(), fused=True), np.random.default_rng(0)
    examples = mosaics.load_glas(mosaics.DATA / "glas").examples
    meanings, half = Meanings.of(range(3), []), half_precision("cpu")
    sampler = PatchSampler(Pool.of(pieces_of(examples, SLIDE_MPP, 256, meanings)), 256, meanings)
    for step in range(1, U_NET_STEPS + 1):
        rgb, labels, *_ = zip(*(sampler.patch(rng) for _ in range(4)), strict=True)
        with torch.autocast("cpu", half, enabled=half is not None):
            logits = network(torch.from_numpy(as_batch(rgb)))
        truth = torch.from_numpy(np.stack(labels) > 0).long()
        optimiser.param_groups[0]["lr"] = 5e-4 * schedule(step / U_NET_STEPS)
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(logits.float(), truth).backward()
        optimiser.step()
    network.config["encoder_weights"] = None
    network.to(memory_format=torch.contiguous_format).save_pretrained(folder)
