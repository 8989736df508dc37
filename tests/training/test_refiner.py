import pytest
from PIL import Image

import wsiseg
from tests.methods.test_nuclei import drawn
from wsiseg.evaluation.metrics import nuclei_scores
from wsiseg.methods.nuclei.refiner import load_refiner
from wsiseg.methods.nuclei.segmentation import find_nuclei
from wsiseg.training.nuclei import train_refiner


def config_for(folder, rgb):
    Image.fromarray(rgb).save(folder / "a.png")
    (folder / "refiner.yaml").write_text(
        "method: nuclei\nfolder: .\npattern: '*.png'\nmpp: 0.5\npixels: 4000\nepochs: 5"
    )
    return folder / "refiner.yaml"


def test_a_refiner_learns_without_labels(tmp_path):
    rgb, truth = drawn(0.5)
    train_refiner(config_for(tmp_path, rgb), tmp_path / "out")
    found = find_nuclei(rgb, 0.5, refiner=load_refiner(tmp_path / "out"))
    assert nuclei_scores(found, truth)["aji"] > 0.8


def test_images_without_nuclei_and_a_folder_in_use_are_refused(tmp_path):
    config = config_for(tmp_path, drawn(0.5, nuclei=False)[0])
    with pytest.raises(wsiseg.UsageError, match="no nuclei"):
        train_refiner(config, tmp_path / "out")
    with pytest.raises(wsiseg.UsageError, match="holds something else"):
        train_refiner(config, tmp_path)
