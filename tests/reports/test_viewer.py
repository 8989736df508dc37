import http.client
import io
import json
import shutil
import subprocess
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest
from PIL import Image
from playwright.sync_api import expect

import wsiseg
from tests.reports.test_exports import DRAWING, FOREIGN, RING, store_drawing, store_failure
from tests.support import WSISEG
from wsiseg.errors import UsageError
from wsiseg.geometry import Region
from wsiseg.layers import TUMOUR_COLOUR

MARKUP = "<script>alert(1)<script><img src=x onerror=alert(1)>.svs"
# In the order of the chooser.
NAMES = [MARKUP, "case.svs", "moved.svs", "skin.svs"]


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    slides, out = tmp_path_factory.mktemp("slides"), tmp_path_factory.mktemp("out")
    slide = DRAWING.write(slides / "case.svs")
    store_failure(out / MARKUP, "<b>the file is empty</b>")
    store_drawing(out / "case.svs", slide)
    store_drawing(out / "moved.svs", shutil.copy(slide, slides / "moved.svs"))
    (slides / "moved.svs").unlink()
    store_drawing(out / "skin.svs", slide, reason="92% is unfamiliar", **FOREIGN)
    return out


@pytest.fixture
def viewer(out):
    with wsiseg.view(out) as viewer:
        yield viewer


@pytest.fixture
def page(chromium, viewer):
    """The open page, which must end with no error, dialog or request to anywhere else."""
    with chromium.new_page(viewport={"width": 1100, "height": 640}) as page:
        trouble, requests = [], []
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda line: line.type == "error" and trouble.append(line.text))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(viewer.url)
        expect(page.locator("#status")).to_have_text("Status: done")
        yield page
        assert not trouble
        assert all(url.startswith((viewer.url, "blob:", "data:")) for url in requests)


def get(url, route="", headers=None):
    address = urlsplit(url)
    connection = http.client.HTTPConnection(address.netloc)
    try:
        connection.request("GET", address.path + route, headers=headers or {})
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


def settled(page):
    """The stage's pixels once every tile is drawn."""
    loaded = """() => viewer.world.getItemCount() === current?.layers.length + 1
        && viewer.viewport.getZoom(true) === viewer.viewport.getZoom()
        && !viewer.world.needsDraw() && !viewer.imageLoader.jobsInProgress
        && [...Array(viewer.world.getItemCount()).keys()].map((n) => viewer.world.getItemAt(n))
            .every((item) => !item.getOpacity() || item.getFullyLoaded())"""
    for _ in range(200):
        page.wait_for_timeout(100)
        if page.evaluate(loaded):
            return np.asarray(Image.open(io.BytesIO(page.locator("#stage").screenshot())))[..., :3]
    raise AssertionError("the tiles never finished loading")


def is_tumour(pixels):
    return (abs(pixels.astype(int) - TUMOUR_COLOUR) < 40).all(axis=2)


def test_the_tumour_is_drawn_where_it_lies_and_the_scale_bar_is_true(page):
    page.get_by_label("Opacity").fill("1")
    pixels = settled(page)
    height, width, _ = pixels.shape
    um_per_px = DRAWING.width_um / width
    y, x = np.nonzero(is_tumour(pixels))
    assert len(x) * um_per_px**2 == pytest.approx(RING.area, rel=0.02)
    assert (x.mean() + 0.5) * um_per_px == pytest.approx(RING.centroid.x, abs=2)
    from_middle_um = (y.mean() + 0.5 - height / 2) * um_per_px
    assert DRAWING.height_um / 2 + from_middle_um == pytest.approx(RING.centroid.y, abs=2)
    for length_um, zoom in [(200, 1), (100, 2)]:
        expect(page.locator("#scale-length")).to_have_text(f"{length_um} µm")
        bar_px = page.locator("#scale-bar").bounding_box()["width"]
        assert bar_px * um_per_px / zoom == pytest.approx(length_um, rel=0.01)
        page.get_by_label("Zoom in").click()
        settled(page)
    expect(page.locator("footer")).to_contain_text("For research, not for diagnosis")


def test_layers_have_a_legend_an_opacity_and_a_switch(page):
    expect(page.locator("#layers p").filter(has_text="gland")).to_have_count(2)
    half = settled(page)
    page.get_by_label("Opacity").fill("1")
    inside = is_tumour(settled(page))
    page.get_by_label("net", exact=True).uncheck()
    bare = settled(page)
    assert inside.any() and not is_tumour(bare).any()
    blend = (bare[inside].mean(axis=0) + TUMOUR_COLOUR) / 2
    assert half[inside].mean(axis=0) == pytest.approx(blend, abs=3)
    page.get_by_label("net.probability").check()
    assert is_tumour(settled(page))[inside].mean() > 0.98


def test_a_model_out_of_domain_is_said_so_and_starts_switched_off(page):
    page.get_by_label("Opacity").fill("1")
    page.get_by_label("Slide").select_option(index=NAMES.index("skin.svs"))
    expect(page.locator("#status")).to_have_text("Status: out of domain (92% is unfamiliar)")
    expect(page.locator("#notes")).to_contain_text("out of domain for 'net'")
    expect(page.get_by_label("net.unfamiliar")).to_be_checked()
    assert not is_tumour(settled(page)).any()


def test_a_moved_slide_falls_back_to_the_overview(page):
    with_slide = settled(page)
    page.get_by_label("Slide").select_option(index=NAMES.index("moved.svs"))
    expect(page.locator("#notes")).to_contain_text("the stored overview is shown")
    assert abs(settled(page).astype(int) - with_slide).mean() < 8


def test_names_and_reasons_stay_text(page):
    page.get_by_label("Slide").select_option(label=f"{MARKUP} (failed)")
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(page.locator("#status")).to_have_text("Status: failed (<b>the file is empty</b>)")
    expect(page.locator("aside script, aside img, aside b")).to_have_count(0)


def test_a_tile_is_the_slide_at_full_resolution(viewer, out):
    _, jpeg = get(viewer.url, "slides/1/image/0/1/1")
    with wsiseg.open_result(out / "case.svs").open_slide() as slide:
        truth = slide.read(Region(512, 512, 512, 512))
    assert abs(np.asarray(Image.open(io.BytesIO(jpeg))).astype(int) - truth).mean() < 3


def test_everything_needs_the_token(viewer, out):
    root = viewer.url.rsplit("/", 2)[0]
    with wsiseg.view(out) as other:
        other_token = urlsplit(other.url).path
    for route in ("", "page.js", "slides", "slides/1/image/0/0/0"):
        assert get(viewer.url, route)[0] == 200
        assert get(f"{root}/", route)[0] == get(root + other_token, route)[0] == 403
    assert get(viewer.url, headers={"Host": "rebound.invalid"})[0] == 403
    assert get(viewer.url, headers={"Host": "localhost:9000"})[0] == 200


def test_nothing_else_is_served(viewer):
    files = ["server.py", "../case.svs/summary.json", "case.svs/summary.json", "%2e%2e/page.js"]
    numbers = ["4", "-1", "0/image/0/0/0", "1/image/9/0/0", "1/image/0/99/0", "1/layers/5/0/0/0"]
    for route in files + [f"slides/{each}" for each in numbers]:
        assert get(viewer.url, route)[0] == 404


def test_a_missing_layer_gives_its_reason(out, tmp_path):
    folder = shutil.copytree(out / "case.svs", tmp_path / "a")
    shutil.rmtree(folder / "net.ome.zarr")
    with pytest.raises(UsageError, match=r"net\.ome\.zarr is missing"):
        wsiseg.view(folder)
    shutil.copytree(out / "case.svs", tmp_path / "b")
    with wsiseg.view(tmp_path) as viewer:
        status, reason = get(viewer.url, "slides/0/layers/1/0/0/0")
        assert status == 500 and b"net.ome.zarr is missing" in reason
        assert get(viewer.url, "slides/1/layers/1/0/0/0")[0] == 200


def test_a_wrong_call_names_its_cause(viewer, out, tmp_path):
    with pytest.raises(UsageError, match="no finished result"):
        wsiseg.view(tmp_path)
    for port in (urlsplit(viewer.url).port, 70_000):
        with pytest.raises(UsageError, match=f"cannot listen on port {port}"):
            wsiseg.view(out, port)


def test_the_command_prints_its_address_listens_on_loopback_and_stops_cleanly(out):
    with subprocess.Popen([*WSISEG, "view", out], stdout=subprocess.PIPE) as process:
        try:
            url = process.stdout.readline().decode().strip()
            assert [slide["name"] for slide in json.loads(get(url, "slides")[1])] == NAMES
            sockets = psutil.Process(process.pid).net_connections()
            assert {socket.laddr.ip for socket in sockets} == {"127.0.0.1"}
        finally:
            process.terminate()
    assert process.returncode == 0
