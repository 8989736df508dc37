"""The report and the index, in a real browser."""

import base64
import io
import shutil

import numpy as np
import pytest
import shapely
from PIL import Image
from playwright.sync_api import expect

import wsiseg
from tests.reports.stored import COMPARTMENTS, measured
from tests.support import read_csv, small_drawing
from wsiseg.datasets.synthetic import ellipse
from wsiseg.layers import TUMOUR_COLOUR
from wsiseg.reports.pictures import UNCOUNTED_COLOUR
from wsiseg.reports.tables import index_page
from wsiseg.results.rows import slide_rows
from wsiseg.results.summary import Summary

MARKUP = "<script>alert(1)<script><img src=x onerror=alert(1)> #1?.svs"
FORMULA = "=cmd().svs"


@pytest.fixture(scope="module")
def out(tmp_path_factory, slide, pixel):
    slides, out = tmp_path_factory.mktemp("slides"), tmp_path_factory.mktemp("out")
    for name in (MARKUP, FORMULA):
        shutil.copy(slide, slides / name)
    (slides / "z empty.svs").touch()
    wsiseg.segment(slides, out, model=pixel, workers=0)
    return out


@pytest.fixture
def page(chromium):
    """A page that must end with no error, no dialog, and nothing fetched but files."""
    with chromium.new_page() as page:
        trouble = []
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.on("requestfailed", lambda request: trouble.append(request.url))
        page.on("request", lambda r: r.url.startswith("file:") or trouble.append(r.url))
        yield page
        assert trouble == []


def picture(page, alt):
    source = page.get_by_alt_text(alt).get_attribute("src")
    return np.array(Image.open(io.BytesIO(base64.b64decode(source.split(",")[1])))).astype(int)


def test_names_stay_text_and_failures_come_first(page, out):
    page.goto((out / "index.html").as_uri())
    expect(page.locator("#slides td:first-child")).to_have_text(["z empty.svs", MARKUP, FORMULA])
    expect(page.locator("#slides tbody tr").first).to_contain_text("the file is empty")
    page.wait_for_function("[...document.images].every((image) => image.naturalWidth > 0)")
    page.get_by_text(MARKUP).click()
    expect(page.locator("h1")).to_have_text(MARKUP)
    assert f"'{FORMULA}" in [row["slide"] for row in read_csv(out / "slides.csv")]


def test_the_report_is_one_file_with_the_stored_figures(page, out, tmp_path):
    summary = wsiseg.open_result(out / FORMULA).summary
    page.goto(shutil.copy(out / FORMULA / "report.html", tmp_path / "alone.html").as_uri())
    expect(page.locator("[data-figure=tumour_mm2]")).to_have_text(f"{summary.tumour_mm2:.3f} mm²")
    for words in ("not for diagnosis", "tumour over its envelope", "was not checked"):
        expect(page.locator("body")).to_contain_text(words)
    assert page.evaluate("[...document.images].map((i) => i.naturalWidth > 0)") == [True] * 3
    assert 1 <= page.pdf().count(b"/Type /Page\n") <= 3


def test_the_heat_map_is_yellow_on_tumour_and_violet_beside_it(page, out):
    page.goto((out / FORMULA / "report.html").as_uri())
    heat = picture(page, "Heat map of tumour probability")
    scale = heat.shape[1] / small_drawing().width_um

    def colour(x_um, y_um):
        x, y = int(x_um * scale), int(y_um * scale)
        return np.median(heat[y - 20 : y + 20, x - 20 : x + 20], axis=(0, 1))

    assert colour(700, 500) == pytest.approx([253, 231, 37], abs=30)
    assert colour(1200, 700) == pytest.approx([68, 1, 84], abs=30)


@pytest.fixture(scope="module")
def reviewed(tmp_path_factory, wide_slide):
    """A clean slide, one with a possible lesion, one part unassessed, and one with both kinds."""
    out = tmp_path_factory.mktemp("reviewed")
    ring = ellipse(1500, 1500, 500).difference(ellipse(1500, 1500, 380))
    # A batch counts a slide once, so each has a last byte of its own.
    slides = [tmp_path_factory.mktemp("slide") / wide_slide.name for _ in range(4)]
    for number, slide in enumerate(slides):
        slide.write_bytes(wide_slide.read_bytes() + bytes([number]))
    measured(out / "clean", slides[0], case="A")
    measured(out / "doubtful", slides[1], [(ring, 0.7)], case="A")
    measured(out / "gaps", slides[2], unfamiliar=shapely.box(0, 0, 2048, 5400))
    tumours = [(ellipse(4500, 3500, 600), 0.98), (ring, 0.7)]
    measured(out / "tumour", slides[3], tumours, mucin=ellipse(5200, 3500, 900))
    wsiseg.report(out)
    return out


def test_the_index_shows_no_zero_that_is_not_a_negative(page, reviewed):
    page.goto((reviewed / "index.html").as_uri())
    for table, name, reason in [
        ("slides", "doubtful", "1 possible lesion needs review"),
        ("slides", "gaps", "30.0% of the tissue was not assessed"),
        ("cases", "A", "doubtful (1 possible lesion needs review)"),
    ]:
        row = page.locator(f"#{table} tbody tr").filter(has=page.get_by_text(name, exact=True))
        expect(row.locator(".status")).to_have_text("partial")
        expect(row).to_contain_text(reason)
        tumour = row.locator(".number").all_text_contents()[2:6]
        assert tumour == ["not ruled out", "", "not ruled out", "not ruled out"]
    expect(page.locator("#slides tr", has_text="clean")).not_to_contain_text("not ruled out")


def test_a_possible_lesion_is_pictured_and_the_report_is_no_negative(page, reviewed):
    page.goto((reviewed / "doubtful" / "report.html").as_uri())
    expect(page.locator(".notice")).to_contain_text("This is not a negative result")
    expect(page.locator("[data-figure=tumour_mm2]")).to_have_text("not ruled out")
    expect(page.locator(".tiles")).not_to_contain_text("no lesion")
    expect(page.locator(".review figcaption")).to_contain_text("P1, confidence 69.7%")
    # The slide's drawn tumour ends at the ring's outer rim, so paler stroma shows that the
    # close-up lies on the ring and not in its empty centre.
    red = picture(page, "The surest part of possible lesion 1")[..., 0]
    assert 0.1 < (red > 215).mean() < 0.6


def test_the_overlay_tells_counted_tumour_from_uncounted(page, reviewed):
    page.goto((reviewed / "tumour" / "report.html").as_uri())
    expect(page.locator("figcaption").first).to_contain_text("labelled tumour, not counted")
    expect(page.get_by_text("Lesion 1, confidence 97.8%")).to_be_visible()
    overlay = np.array(Image.open(reviewed / "tumour" / "overlay.png"))[:1128]
    for colour, centre_um in [(TUMOUR_COLOUR, (3500, 4500)), (UNCOUNTED_COLOUR, (1500, 1500))]:
        rim_um = np.argwhere((overlay == colour).all(axis=2)) * 6700 / 1400
        assert len(rim_um) > 100
        assert np.hypot(*(rim_um - centre_um).T).max() < 620


def test_compartments_have_a_table_and_a_picture_with_a_legend(page, reviewed):
    result = wsiseg.open_result(reviewed / "tumour")
    page.goto((result.folder / "report.html").as_uri())
    area = result.summary.compartment_mm2["<b>mucin"]
    expect(page.get_by_role("row", name="<b>mucin")).to_contain_text(f"{area:.2f} mm²")
    legend = page.locator("figure", has=page.get_by_alt_text("The compartments")).locator(".key")
    expect(legend).to_have_text([*COMPARTMENTS][1:])
    shown = picture(page, "The compartments")
    y, x = (round(um * shown.shape[1] / 6700) for um in (3500, 5700))
    assert shown[y, x] == pytest.approx(result.summary.layers["net.compartments"].colours[4], abs=6)


def test_a_thousand_slides_sort_by_number_with_empty_figures_last(page, tmp_path):
    burdens = [None, *np.random.default_rng(0).permutation(999) / 1000]
    summaries = [
        Summary(slide=f"s{n}.svs", model="m", tumour_burden=burden)
        for n, burden in enumerate(burdens)
    ]
    rows = [row for each in summaries for row in slide_rows(each)]
    (tmp_path / "index.html").write_text(index_page("many", rows, []), "utf-8")
    page.route("**/thumbnail.jpg", lambda route: route.fulfill(body=b""))
    page.goto((tmp_path / "index.html").as_uri())
    column = page.locator("#slides td:nth-child(7)")
    for order in (range(999), range(998, -1, -1)):
        page.get_by_role("button", name="Burden").click()
        assert column.all_text_contents() == [*(f"{n / 10:.1f}%" for n in order), ""]
    page.get_by_label("Filter").fill("s123.")
    expect(page.locator("#slides tbody tr:not([hidden])")).to_have_count(1)
