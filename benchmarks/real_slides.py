"""`colon` on the Pathology Atlas's whole slides, with default settings.

python -m benchmarks.real_slides WORK_FOLDER [test|held-out|training]

The slides and their split are those of `configs/colon.yaml`, and `benchmarks.public_data` fetches
them. The test run includes the mucinous carcinoma, whose left half was trained on.
"""

import csv
import sys
from pathlib import Path

import wsiseg
from benchmarks.public_data import atlas_sources, large_data

CARCINOMA = "mucinous-adenocarcinoma-colon"
OTHER_CARCINOMAS = {"extramural-venous-invasion", "extramuralvenousinvasion"}


def slides(split):
    """The name, path, pixel size and label of each colon slide and each of another organ."""
    for source in atlas_sources():
        for file, mpp in source.files.items():
            case = file.split("/")[0]
            sides = {"test": source.test_patients, "held-out": source.held_out_patients}
            side = next((name for name, cases in sides.items() if case in cases), "training")
            row = file.removesuffix(".dzi").replace("/", " "), large_data() / "atlas" / file, mpp
            if case == CARCINOMA:
                if split == "test":
                    yield *row, "tumour"
            elif side == split and source.organ != "unknown":
                label = "tumour" if case in OTHER_CARCINOMAS else "no tumour"
                yield *row, label if source.organ == "own" else "other organ"


def main(work, split="test"):
    Path(work).mkdir(parents=True, exist_ok=True)
    listed, out = Path(work, f"{split}.csv"), Path(work, split)
    with listed.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(
            [("name", "path", "mpp", "label"), *dict.fromkeys(slides(split))]
        )
    scores = wsiseg.evaluate("slides", listed, out, model="colon", include_trained=True)
    print((out / "images.csv").read_text(encoding="utf-8"))
    for name, value in scores.items():
        if isinstance(value, float):
            print(f"{name}: {value:.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
