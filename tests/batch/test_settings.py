from pathlib import Path

import pytest

import wsiseg
from tests.support import run
from wsiseg.batch.settings import load_settings
from wsiseg.errors import UsageError
from wsiseg.records import read_yaml
from wsiseg.training.config import TrainingConfig

CONFIGS = Path(__file__).parents[2] / "configs"


@pytest.mark.parametrize("name", ["overnight", "slurm"])
def test_the_examples_are_valid(name):
    assert load_settings(CONFIGS / f"{name}.yaml", {}).model


@pytest.mark.parametrize("name", ["colon", "demo"])
def test_a_bundled_model_has_the_resolution_of_its_config(name):
    config = TrainingConfig(**read_yaml(CONFIGS / f"{name}.yaml"))
    assert config.mpp == wsiseg.load_model(name).card.mpp


def test_options_win_and_paths_are_beside_the_file(tmp_path):
    (tmp_path / "a.yaml").write_text("model: [colon, own]\nworkers: 3\ntta: yes\n")
    settings = load_settings(tmp_path / "a.yaml", {"workers": 1, "mpp": None})
    assert (settings.model, settings.workers, settings.tta) == (
        ("colon", tmp_path / "own"),
        1,
        True,
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("wokers: 2", "unknown key 'wokers'; did you mean 'workers'"),
        ("jobqueue: {kind: slurm, job: 2}", "did you mean 'jobs'"),
        ("mpp: 0.5\nmpp: 0.25", "given twice"),
        ("mpp: .nan", "finite"),
        ("mpp: yes", "not a number"),
        ("- a", "key: value"),
        ("scheduler: tls://127.0.0.1:1", "go together"),
        ("model: colom", "did you mean 'colon'"),
        ("method: tisue", "did you mean 'tissue'"),
    ],
)
def test_a_wrong_setting_is_named_before_anything_is_written(tmp_path, slide, text, cause):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(UsageError, match=cause):
        wsiseg.segment(slide, tmp_path / "out", config=tmp_path / "a.yaml")
    assert not (tmp_path / "out").exists()


def test_no_model_runs_unless_it_is_named(tmp_path, slide):
    done = run("segment", slide, "--out", tmp_path)
    assert done.returncode == 2
    assert "--model cells|colon|demo|FOLDER or --method tissue" in done.stderr


def test_a_dry_run_estimates_and_writes_nothing(tmp_path, slide):
    done = run(
        "segment",
        slide,
        tmp_path / "gone.svs",
        "--model",
        "demo",
        "--out",
        tmp_path / "out",
        "--dry-run",
        "--workers",
        1,
    )
    assert (done.returncode, "gone.svs: no such file" in done.stderr) == (1, True)
    assert "1 to do, about 1.0 mm² of tissue, expected time 0:00:" in done.stdout
    assert not (tmp_path / "out").exists()
