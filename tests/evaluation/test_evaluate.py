import json
import shutil

import numpy as np
import pytest
import tifffile
from playwright.sync_api import expect

import wsiseg
from tests import layouts
from tests.support import damage_tile, read_csv, run
from wsiseg.errors import SlideError, UsageError

TRUTH = np.array([[1, 1, 1, 1, 0, 2, 2, 0]] * 2, np.uint8)


@pytest.fixture(scope="module")
def paip(tmp_path_factory):
    return layouts.write_paip(tmp_path_factory.mktemp("paip"), count=2)


def test_ready_predictions_through_the_command(tmp_path, chromium):
    data = layouts.write_glas(
        tmp_path / "glas", dict.fromkeys(["train_1", "testA_1", "testB_1"], TRUTH)
    )
    layouts.save(TRUTH * 100, tmp_path / "ready" / "TESTA_1.png")
    layouts.save(np.array([[1] * 7 + [0]] * 2, np.uint8), tmp_path / "ready" / "testB_1_pred.png")
    ran = run(
        "evaluate", "glas", data, "--predictions", tmp_path / "ready", "--out", tmp_path / "o"
    )
    assert (ran.returncode, "0.62005 µm/px" in ran.stderr) == (0, True)
    scores = json.loads((tmp_path / "o" / "metrics.json").read_text())
    assert (scores["object_f1"], scores["pixel_dice"]) == pytest.approx((6 / 7, 24 / 25))
    assert scores["intervals"]["object_f1"] == pytest.approx([2 / 3, 1])
    rows = read_csv(tmp_path / "o" / "images.csv")
    assert [(row["image"], row["object_f1"][:4]) for row in rows] == [
        ("testA_1", "1"),
        ("testB_1", "0.66"),
    ]
    with chromium.new_page() as page:
        page.goto((tmp_path / "o" / "index.html").as_uri())
        expect(page.locator("[data-figure=object_f1]")).to_have_text("0.857")
        expect(page.locator("figcaption")).to_contain_text(["testB_1", "testA_1"])


def test_binary_predictions_are_parted_into_objects(tmp_path):
    data = layouts.write_glas(tmp_path / "glas", {"testA_1": TRUTH})
    layouts.save(TRUTH > 0, tmp_path / "ready" / "testA_1.png")
    scores = wsiseg.evaluate("glas", data, tmp_path / "o", predictions=tmp_path / "ready")
    assert (scores["object_dice"], scores["object_hausdorff"]) == (1, 0)


@pytest.mark.parametrize(
    ("name", "pixels", "cause"),
    [("testA_2.png", TRUTH, "no mask for testA_1"), ("testA_1.png", TRUTH.T, "is 2 x 8 px")],
)
def test_a_missing_or_misshapen_prediction_gives_no_score(tmp_path, name, pixels, cause):
    data = layouts.write_glas(tmp_path / "glas", {"testA_1": TRUTH})
    layouts.save(pixels, tmp_path / "ready" / name)
    with pytest.raises(UsageError, match=cause):
        wsiseg.evaluate("glas", data, tmp_path / "o", predictions=tmp_path / "ready")
    assert not (tmp_path / "o" / "metrics.json").exists()


@pytest.mark.parametrize(
    "table",
    ["wsi_id,ratio\n83,{:.6f}\n84,50\n", "Burden\n\nWSI_ID;Ratio\r\n083;{:.6f}\r\n084;50,0\r\n"],
)
def test_paip_tasks_with_one_slide_just_under_the_cut(tmp_path, paip, table):
    kept, burdens = [0.8, 0.6499], []
    for share, file in zip(kept, sorted(paip.glob("*/*_viable.tif")), strict=True):
        viable = tifffile.imread(file)
        burdens.append(viable.sum() / tifffile.imread(str(file).replace("viable", "whole")).sum())
        viable.flat[np.flatnonzero(viable)[round(share * viable.sum()) :]] = 0
        tifffile.imwrite(tmp_path / f"{file.name[7:10]}.tif", viable, compression="zlib")
    (tmp_path / "prediction.csv").write_text(table.format(100 * burdens[0] - 10))
    scores = wsiseg.evaluate("paip", paip, tmp_path / "o", predictions=tmp_path)
    assert (scores["paip_task1"], scores["paip_task2"]) == pytest.approx((0.4, 0.36), abs=1e-4)
    assert scores["split"] == "local split"


def test_an_exported_submission_scores_as_the_model_does(tmp_path, paip):
    direct = wsiseg.evaluate("paip", paip, tmp_path / "a", model="demo", workers=0)
    written = wsiseg.export(tmp_path / "a" / "results", "paip", tmp_path / "sent")
    assert [path.name for path in written] == ["083.tif", "084.tif", "prediction.csv"]
    with tifffile.TiffFile(written[0]) as file:
        page = file.pages.first
        assert (page.shape, page.dtype, page.compression) == ((1200, 1200), "uint8", 8)
    sent = wsiseg.evaluate("paip", paip, tmp_path / "b", predictions=tmp_path / "sent")
    assert direct["paip_task2"] > 0.9
    for name in ("paip_task1", "paip_task2"):
        assert sent[name] == pytest.approx(direct[name], abs=1e-5)


def test_ignored_pixels_count_for_nothing(tmp_path):
    layouts.save(np.full((1, 6, 3), 200, np.uint8), tmp_path / "images" / "a.png")
    layouts.save(np.uint8([[0, 1, 1, 2, 255, 255]]), tmp_path / "masks" / "a.png")
    layouts.save(np.uint8([[0, 1, 2, 2, 1, 0]]), tmp_path / "ready" / "a.png")
    scores = wsiseg.evaluate(
        "folder", tmp_path, tmp_path / "o", predictions=tmp_path / "ready", mpp=1
    )
    assert [scores[f"{name}_dice"] for name in ("pixel", "class_1", "class_2")] == [1, 2 / 3, 2 / 3]


def test_a_renamed_and_converted_training_image_is_not_scored(tmp_path, data):
    glas = data / "glas"
    for name in ("train_2", "testA_1"):
        with wsiseg.open_slide(glas / f"{name}.png", mpp=1) as slide:
            layouts.save(slide.read(slide.grid().region), tmp_path / f"testB_{name[-1]}.bmp")
        shutil.copy(glas / f"{name}_anno.png", tmp_path / f"testB_{name[-1]}_anno.png")
    shutil.copy(glas / "Grade.csv", tmp_path)
    scores = wsiseg.evaluate("glas", tmp_path, tmp_path / ".o", model="colon", workers=0)
    assert (scores["images"], scores["images_seen_in_training"]) == (1, ["testB_2"])


def folder_scores(folder, truths, predictions, **options):
    for number, (truth, predicted) in enumerate(zip(truths, predictions, strict=True)):
        layouts.save(np.full((1, 4, 3), 200, np.uint8), folder / "images" / f"{number}.png")
        layouts.save(np.uint8([truth]), folder / "masks" / f"{number}.png")
        layouts.save(np.uint8([predicted]), folder / "ready" / f"{number}.png")
    options = {"out": folder / "o", "predictions": folder / "ready", "mpp": 1} | options
    return wsiseg.evaluate("folder", folder, **options)


@pytest.mark.parametrize(("true", "found"), [(1, 255), (255, 1)])
def test_either_value_is_the_foreground_of_a_prediction(tmp_path, true, found):
    scores = folder_scores(tmp_path, [[0, 0, true, true]], [[0, 0, 0, found]])
    assert scores["pixel_dice"] == 2 / 3


def test_a_class_that_is_nowhere_gets_no_score(tmp_path):
    scores = folder_scores(tmp_path, [[0, 0, 1, 1]], [[0, 0, 1, 1]], classes=["no", "a", "b"])
    assert ("class_a_dice" in scores, "class_b_dice" in scores) == (True, False)


@pytest.mark.parametrize(
    ("truths", "options", "cause"),
    [
        ([[0, 0, 255, 255]], {"classes": ["no", "a", "b"]}, "black and white"),
        ([[0, 0, 255, 255], [0, 0, 1, 1]], {}, "black and white"),
        ([[0, 0, 255, 255]], {"classes": ["tumour"]}, "at least two classes"),
        ([[0, 0, 128, 255]], {}, "value 128"),
    ],
)
def test_masks_that_could_be_read_two_ways_give_no_score(tmp_path, truths, options, cause):
    with pytest.raises(UsageError, match=cause):
        folder_scores(tmp_path, truths, [[0] * 4] * len(truths), **options)


def test_a_config_is_checked_and_another_folder_is_left_alone(tmp_path):
    maps = [[0, 0, 1, 1]]
    (tmp_path / "a.yaml").write_text("data: {kind: folder, unanotated: ignore}")
    with pytest.raises(UsageError, match="did you mean 'unannotated'"):
        folder_scores(tmp_path, maps, maps, config=tmp_path / "a.yaml")
    with pytest.raises(UsageError, match="something other than an evaluation"):
        folder_scores(tmp_path, maps, maps, out=tmp_path)


def test_a_mask_with_one_id_for_two_glands_is_scored_both_ways(tmp_path):
    data = layouts.write_glas(tmp_path / "glas", {"testB_1": TRUTH.clip(0, 1)})
    layouts.save(TRUTH, tmp_path / "ready" / "testB_1.png")
    scores = wsiseg.evaluate("glas", data, tmp_path / "o", predictions=tmp_path / "ready")
    assert (scores["object_f1"], scores["parted_object_f1"]) == (2 / 3, 1)


def test_an_unreadable_tile_gives_no_score(tmp_path, paip, pixel):
    data = shutil.copytree(paip, tmp_path / "paip")
    damage_tile(min(data.rglob("*.svs")), 150, 150)
    with pytest.raises(SlideError, match=r"could not be segmented whole.*unreadable"):
        wsiseg.evaluate("paip", data, tmp_path / "o", model=pixel, workers=0)
