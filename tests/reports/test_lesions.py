"""Which tumour labels make a lesion, on masks and on stored results with known figures."""

import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

import wsiseg
from tests.reports.stored import TISSUE, measured, regions_um
from tests.support import read_csv, run
from wsiseg.datasets.synthetic import ellipse
from wsiseg.geometry import Grid
from wsiseg.measure.foci import FocusFinder
from wsiseg.measure.lesions import MOST_DISMISSED, Judge
from wsiseg.measure.pools import PoolFinder
from wsiseg.models.card import LesionCalibration
from wsiseg.results.summary import Measuring

AS_DRAWN = LesionCalibration(slope=1, intercept=0, true_lesions=1, false_lesions=1)
SURE, UNSURE, DOUBTFUL = ellipse(4096, 4096, 600), ellipse(1500, 1500, 300), ellipse(5500, 900, 200)
THREE_KINDS = [(SURE, 0.98), (UNSURE, 0.7), (DOUBTFUL, 0.4), (ellipse(900, 4500, 40), 1.0)]


def verdicts_of(probability, mucin=None, tile_px=4096, mpp=4.0, **measuring):
    """Tumour is where `probability` is above 0."""
    grid = Grid(probability.shape[1] * mpp, probability.shape[0] * mpp, mpp)
    mucin = np.zeros(probability.shape, bool) if mucin is None else mucin > 0
    measuring = Measuring(**measuring)
    foci = FocusFinder(grid, measuring)
    pools = PoolFinder(grid, lambda part: mucin[part.slices], lambda _, it: np.ones(it.shape, bool))
    for tile in grid.region.split(tile_px):
        own = probability[tile.slices]
        is_searched = own.any() or pools.fills_a_cell(mucin[tile.slices])
        found = pools.find(tile) if is_searched else None
        foci.add(foci.find(tile, own > 0, own, found), pools.add(found))
    return Judge(mpp, measuring, AS_DRAWN).verdicts(foci.foci(), pools)


@settings(max_examples=150)
@given(st.integers(0, 1000), st.sampled_from([128, 256, 384]), st.sampled_from([0, 30, 200, 700]))
def test_lesions_do_not_depend_on_the_tiles(seed, tile_px, merge_distance_um):
    rng = np.random.default_rng(seed)
    probability, mucin = np.zeros((2, 645, 770), np.uint8)
    for _ in range(30):
        centre, radius = rng.integers(770, size=2).tolist(), int(rng.integers(1, 30))
        cv2.circle(
            probability, centre, radius, int(rng.integers(90, 300)), int(rng.choice([-1, 2]))
        )
    for _ in range(rng.integers(12)):
        cv2.circle(mucin, rng.integers(770, size=2).tolist(), int(rng.integers(5, 90)), 1, -1)

    def figures(size):
        options = {"merge_distance_um": merge_distance_um, "min_lesion_area_um2": 3000}
        found = verdicts_of(probability, mucin, size, **options)
        return sorted(
            (
                *(kind, it.area_mm2, it.x_um, it.y_um, it.longest_diameter_mm, it.confidence),
                *(it.adjoining_mm2, shapely.Polygon(it.envelope_um).area),
            )
            for kind, listed in enumerate([found.lesions, found.possible, found.dismissed])
            for it in listed
        )

    whole = figures(4096)
    assert whole
    np.testing.assert_allclose(figures(tile_px), whole)


@pytest.mark.parametrize(("gap_um", "count"), [(176, 1), (224, 2)])
def test_tumour_joins_across_gaps_below_the_merge_distance(gap_um, count):
    mask = np.zeros((100, 400), np.uint8)
    mask[20:80, 21:101] = mask[20:80, 101 + gap_um // 4 : 181 + gap_um // 4] = 255
    mask[5:9, 380:384] = 255
    lesions = verdicts_of(mask, tile_px=128).lesions
    assert len(lesions) == count
    assert sum(each.area_mm2 for each in lesions) == pytest.approx(2 * 0.24 * 0.32)


@given(st.integers(0, 1000), st.sampled_from([1.55, 2.0, 4.0, 6.2]))
def test_specks_of_mucin_neither_join_lesions_nor_stretch_them(seed, mpp):
    rng, side = np.random.default_rng(seed), round(2400 / mpp)
    probability, mucin = np.zeros((2, side, side), np.uint8)
    for centre in (side // 4, 3 * side // 4):
        cv2.circle(probability, (centre, centre), side // 12, 255, -1)
    for centre in rng.integers(side, size=(400, 2)).tolist():
        cv2.circle(mucin, centre, int(rng.uniform(10, 45) / mpp), 1, -1)
    assert mucin.mean() > 0.1
    assert verdicts_of(probability, mucin, mpp=mpp) == verdicts_of(probability, mpp=mpp)


def specks_in_a_pool(levels):
    """Each 6,400 µm², and too far from the next to join it."""
    probability = np.zeros((1000, 1000), np.uint8)
    for n, level in enumerate(levels):
        probability[n // 10 * 100 + 40 :, n % 10 * 100 + 40 :][:20, :20] = level
    return probability, probability == 0


def test_a_pool_makes_nothing_of_doubtful_specks_however_many():
    probability, mucin = specks_in_a_pool([190] * 100)
    # A tenth of each is sure, which over all of them is twice a lesion's least area.
    probability[::10][probability[::10] > 0] = 255
    found = verdicts_of(probability, mucin)
    assert (found.lesions, found.possible) == ([], [])


@pytest.mark.parametrize(("sure_specks", "count"), [(0, 0), (4, 0), (5, 1)])
def test_sure_specks_in_a_pool_are_a_lesion_if_they_add_up_to_one(sure_specks, count):
    assert len(verdicts_of(*specks_in_a_pool([250] * sure_specks)).lesions) == count


def test_a_pool_neither_raises_a_confidence_nor_brings_back_what_was_dismissed():
    probability = np.zeros((300, 900), np.uint8)
    probability[100:200, 50:150], probability[100:200, 400:500] = 180, 150
    probability[100:200, 750:850] = 100
    found = verdicts_of(probability, probability == 0)
    [possible], [dismissed] = found.possible, found.dismissed
    assert (found.lesions, possible.area_mm2) == ([], pytest.approx(0.32))
    assert (possible.confidence, dismissed.confidence) == pytest.approx((0.705, 0.393), abs=0.001)


def test_only_the_surest_dismissed_candidates_are_listed():
    probability, _ = specks_in_a_pool(range(10, 110))
    found = verdicts_of(probability, min_lesion_area_um2=1000)
    assert (found.dismissed_count, len(found.dismissed)) == (100, MOST_DISMISSED)
    assert found.dismissed[0].confidence == pytest.approx(109.5 / 256)


def test_a_mucinous_carcinoma_is_one_lesion_that_takes_in_its_pools(tmp_path, wide_slide):
    extent = ellipse(3900, 3200, 2300, 1700)
    septa = [shapely.box(x, 0, x + 80, 6000) for x in (2700, 4050, 5200)]
    strips = shapely.union_all(
        [shapely.box(x, y, x + 30, y + 1100) for x, y in [(2200, 2600), (3400, 2000), (4600, 3400)]]
    )
    elsewhere = ellipse(800, 800, 500)
    mucin = extent.difference(shapely.union_all(septa)).union(elsewhere)
    summary = measured(tmp_path / "a", wide_slide, [(strips, 0.97)], mucin=mucin)
    [lesion] = summary.lesions
    assert summary.tumour_mm2 == pytest.approx(strips.area / 1e6, rel=0.01)
    assert summary.whole_tumour_mm2 == pytest.approx(extent.area / 1e6, rel=0.03)
    assert lesion.longest_diameter_mm == pytest.approx(4.6, rel=0.03)
    assert lesion.adjoining_mm2 == pytest.approx((mucin - elsewhere).area / 1e6, rel=0.06)
    assert summary.ranges["lesion_count"] == (1, 1)
    assert summary.ranges["whole_tumour_mm2"] == pytest.approx(
        [summary.whole_tumour_mm2] * 2, rel=0.01
    )

    wsiseg.report(tmp_path, regions_um(tmp_path / "a.geojson", Exclude=(3800, 0, 4400, 5400)))
    assert wsiseg.open_result(tmp_path).summary.lesion_count == 2


def test_compartments_share_out_the_assessed_tissue_and_mucin_is_no_lesion(tmp_path, wide_slide):
    mucin, glands = ellipse(4000, 4000, 900), shapely.box(128, 128, 2048, 1152)
    left_out = shapely.box(128, 128, 1152, 1152)
    summary = measured(tmp_path / "a", wide_slide, mucin=mucin, glands=glands, unfamiliar=left_out)
    assert (summary.lesion_count, summary.possible_lesion_count) == (0, 0)
    assert (summary.status, summary.reason) == ("partial", "2.54 mm² of <b>mucin needs review")
    assert "&lt;b&gt;mucin, for review" in (tmp_path / "a" / "report.html").read_text()
    areas = {"gland": glands - left_out, "<b>mucin": mucin, "stroma": TISSUE - mucin - glands}
    assert summary.compartment_mm2 == pytest.approx(
        {"glass": 0, "tumour": 0} | {name: it.area / 1e6 for name, it in areas.items()}, rel=0.002
    )
    [path] = wsiseg.export(tmp_path / "a", "geojson", tmp_path, layers=["net.compartments"])
    assert all(f'"name":"{name}"' in path.read_text() for name in areas)


def test_only_sure_lesions_are_in_the_figures_and_their_ranges(tmp_path, wide_slide):
    summary = measured(
        tmp_path / "a", wide_slide, THREE_KINDS, first_member_only=ellipse(3000, 900, 300)
    )
    assert (summary.status, summary.lesion_count, summary.possible_lesion_count) == ("done", 1, 1)
    assert [summary.tumour_mm2, summary.whole_tumour_mm2, summary.possible_mm2] == pytest.approx(
        [SURE.area / 1e6, SURE.area / 1e6, UNSURE.area / 1e6], rel=0.01
    )
    assert summary.speck_mm2 == pytest.approx(np.pi * (0.2**2 + 0.04**2), rel=0.01)
    assert summary.ranges["tumour_mm2"] == pytest.approx([summary.tumour_mm2] * 2, rel=0.01)
    tables = wsiseg.open_result(tmp_path).tables
    for name, confidence in {"lesions": 0.98, "possible_lesions": 0.7, "dismissed": 0.4}.items():
        assert tables[name].confidence.tolist() == pytest.approx([confidence], abs=0.004)
    [row] = read_csv(tmp_path / "a" / "possible_lesions.csv")
    assert (float(row["x_um"]), float(row["y_um"])) == pytest.approx((1500, 1500), abs=3)

    done = run("report", tmp_path, "--sure-confidence", 0.6, "--possible-confidence", 0.3)
    [row] = read_csv(tmp_path / "slides.csv")
    assert (done.returncode, row["lesion_count"], row["possible_lesion_count"]) == (0, "2", "1")
    assert wsiseg.report(tmp_path, sure_confidence=0)[0]["lesion_count"] == 3
    with pytest.raises(wsiseg.UsageError, match="sure_confidence"):
        wsiseg.report(tmp_path, sure_confidence=90)


def test_an_uncalibrated_model_dismisses_nothing(tmp_path, wide_slide):
    summary = measured(tmp_path / "a", wide_slide, THREE_KINDS, lesion_calibration=None)
    assert (summary.lesion_count, summary.possible_lesion_count, summary.dismissed) == (1, 2, [])
    assert "Confidence is uncalibrated" in (tmp_path / "a" / "report.html").read_text()


def test_the_calibration_decides_and_not_the_probability(tmp_path, wide_slide):
    wary = dict(AS_DRAWN) | {"intercept": -3}
    summary = measured(tmp_path / "a", wide_slide, THREE_KINDS, lesion_calibration=wary)
    assert (summary.lesion_count, summary.possible_lesion_count, summary.dismissed_count) == (
        0,
        1,
        2,
    )


def test_in_a_pathologists_bed_all_tumour_counts(tmp_path, wide_slide):
    assert measured(tmp_path / "a", wide_slide, THREE_KINDS[1:]).status == "partial"
    [row] = wsiseg.report(
        tmp_path, regions_um(tmp_path / "a.geojson", Tumor=(900, 500, 6000, 2000))
    )
    assert (row["status"], row["lesion_count"], row["possible_lesion_count"]) == ("done", 2, 0)
    assert row["tumour_mm2"] == pytest.approx((UNSURE.area + DOUBTFUL.area) / 1e6, rel=0.01)
    assert (row["lesion_count_min"], row["speck_mm2"], row["possible_mm2"]) == (2, 0, 0)


def test_a_possible_lesion_is_outside_a_models_own_whole_tumour(tmp_path, wide_slide):
    bed = ellipse(4096, 4096, 900)
    summary = measured(
        tmp_path / "a", wide_slide, THREE_KINDS[:2], glands=bed, tumour_bed_classes=["gland"]
    )
    assert summary.whole_tumour_mm2 == pytest.approx(bed.area / 1e6, rel=0.002)
