import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests import layouts
from wsiseg.datasets.catalogue import load_dataset
from wsiseg.datasets.labelled import IGNORE
from wsiseg.datasets.masks import open_mask
from wsiseg.datasets.own import Legend
from wsiseg.errors import UsageError
from wsiseg.geometry import Region
from wsiseg.slides.frame import Frame

LABELS = np.uint8([[0, 1, 2, IGNORE]])
COLOURS = np.uint8([[0, 0, 0], [255, 0, 0], [0, 64, 128], [255, 255, 255]])
BY_COLOUR = {"#000000": "background", "#FF0000": "a", "#004080": "b", "#ffffff": "ignore"}
TIFF_LAYOUTS = [{}, {"tile": (16, 32)}, {"rowsperstrip": 3, "compression": "lzw"}]


def palette_image():
    image = Image.fromarray(np.uint8([[0, 1, 2, 3]]))
    image.putpalette(COLOURS.tobytes())
    return image


def load(folder, mask, name="x.png", classes=("background", "a", "b"), mpp=1, **legend):
    layouts.save(np.full((1, 4, 3), 180, np.uint8), folder / "Images" / "x.png")
    (folder / "Masks").mkdir()
    (Image.fromarray(mask) if isinstance(mask, np.ndarray) else mask).save(folder / "Masks" / name)
    return load_dataset("folder", folder, "train", mpp, Legend(classes=classes, **legend))


@pytest.mark.parametrize("name", ["x.png", "X_mask.TIF"])
@pytest.mark.parametrize(
    ("mask", "values"),
    [
        (LABELS, {}),
        (np.dstack([LABELS] * 3), {}),
        (COLOURS[None], BY_COLOUR),
        (palette_image(), BY_COLOUR),
        (palette_image(), {0: "background", 1: "a", 2: "b", 3: "ignore"}),
    ],
)
def test_grey_palette_and_colour_masks_agree(tmp_path, mask, values, name):
    [image] = load(tmp_path, mask, name, mask_values=values).images
    assert image.labels.tolist() == LABELS.tolist()


@pytest.mark.parametrize(("values", "white"), [([0, 0, 0, 255], 1), ([0, 0, 1, 255], IGNORE)])
def test_white_is_the_foreground_only_where_nothing_else_is(tmp_path, values, white):
    [image] = load(tmp_path, np.uint8([values]), classes=("background", "a")).images
    assert image.labels[0, 3] == white


@pytest.mark.parametrize(
    ("mask", "options", "cause"),
    [
        (LABELS + np.uint8(7), {}, "value 7, which stands for no class"),
        (COLOURS[None], {}, "colour #ff0000"),
        (LABELS.T, {}, "is 1 x 4 px, but its image is 4 x 1"),
        (LABELS, {"name": "y.png"}, "has no mask"),
        (LABELS, {"name": "x.jpg"}, "JPEG"),
        (LABELS, {"mpp": None}, "--mpp"),
    ],
)
def test_bad_data_is_refused_on_loading(tmp_path, mask, options, cause):
    with pytest.raises(UsageError, match=cause):
        load(tmp_path, mask, **options)


@given(st.sampled_from(TIFF_LAYOUTS), st.floats(0.4, 9), *[st.integers(0, 8)] * 2)
def test_a_tiff_mask_gives_the_nearest_pixels(tmp_path_factory, layout, mpp, x, y):
    path = tmp_path_factory.mktemp("mask") / "a.tif"
    stored = np.arange(90 * 77, dtype=np.uint16).reshape(90, 77)
    tifffile.imwrite(path, stored, **layout)
    frame, region = Frame(77, 90, 1, 1), Region(x, y, 40, 33)
    expected = frame.grid(mpp).sample(region, frame.grid(), lambda part: stored[part.slices])
    with open_mask(path, frame) as read:
        np.testing.assert_array_equal(read(frame.grid(mpp), region), expected)


def test_paip_outlines_and_masks_give_one_truth(tmp_path):
    layouts.write_paip(tmp_path, count=1)
    outlined, masked = (
        load_dataset("paip", tmp_path, s).images[0].labels for s in ("train", "test")
    )
    assert set(np.unique(masked)) == {0, 1, 2}
    np.testing.assert_array_equal(outlined, masked)


def test_real_folders_load(data):
    assert len(load_dataset("folder", data / "lung", "test", 1).classes) == 4
    nuclei = load_dataset("monuseg", data / "monuseg", "test").images
    assert [(each.objects.max() > 255, round(each.mpp, 1)) for each in nuclei] == [(True, 0.2)] * 7


def test_a_black_and_white_palette_is_read_as_it_looks(tmp_path):
    mask = Image.fromarray(np.uint8([[0, 1, 1, 1]]))
    mask.putpalette([255, 255, 255, 0, 0, 0])
    assert load(tmp_path, mask, classes=("no", "a")).images[0].labels.tolist() == [[1, 0, 0, 0]]
