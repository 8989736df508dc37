"""The report and the index, in a real browser."""

import base64
import io
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import wsiseg
from tests.support import read_csv, small_drawing
from wsiseg.reports.tables import write_batch_pages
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
    wsiseg.segment(slides, out, model=pixel, workers=1)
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


def test_a_thousand_slides_sort_by_number_with_empty_figures_last(page, tmp_path):
    burdens = [None, *np.random.default_rng(0).permutation(999) / 1000]
    summaries = [
        Summary(slide=f"s{n}.svs", model="m", tumour_burden=burden)
        for n, burden in enumerate(burdens)
    ]
    write_batch_pages(tmp_path, [row for each in summaries for row in slide_rows(each)])
    page.route("**/thumbnail.jpg", lambda route: route.fulfill(body=b""))
    page.goto((tmp_path / "index.html").as_uri())
    column = page.locator("#slides td:nth-child(7)")
    for order in (range(999), range(998, -1, -1)):
        page.get_by_role("button", name="Burden").click()
        assert column.all_text_contents() == [*(f"{n / 10:.1f}%" for n in order), ""]
    page.get_by_label("Filter").fill("s123.")
    expect(page.locator("#slides tbody tr:not([hidden])")).to_have_count(1)
