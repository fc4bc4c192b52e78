"""The page in headless Chromium. The `visit` fixture fails any test whose page uses the network or logs an error."""

import io

import numpy as np
import pytest
from matplotlib.image import imread

from featurenet_dist.report.classes import GREY, PALETTE

BLUE, ORANGE = PALETTE[:2]
CORNERS = np.array([[0, 0], [0, 1], [1, 0], [1, 1.0]])


def pixels_of(page, colour):
    """Where on the screen the map shows `colour`, as (x, y) rows."""
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    box = page.locator("canvas").bounding_box()
    screen = imread(io.BytesIO(page.screenshot(clip=box)))[..., :3]
    painted = 0.15 + 0.85 * np.frombuffer(bytes.fromhex(colour[1:]), np.uint8) / 255
    return np.argwhere(np.abs(screen - painted).max(axis=2) < 0.02)[:, ::-1] + [box["x"], box["y"]]


@pytest.fixture
def corners(report, ring, visit):
    labels = ["a", "b", "c", None]
    return visit(report(features=CORNERS, graph=ring(4), labels=labels, names=["sw", "nw", "se", "ne"]).path)


def test_hover_zoom_and_pan(corners):
    page = corners
    blue, orange = (pixels_of(page, colour).mean(axis=0) for colour in (BLUE, ORANGE))
    assert orange[1] < blue[1] - 100
    page.mouse.move(*orange)
    assert page.locator("#tip div").all_inner_texts()[:2] == ["nw", "label: b"]

    page.mouse.move(*blue)
    page.mouse.wheel(0, -120)
    page.wait_for_function("() => view.zoom > 1")
    np.testing.assert_allclose(pixels_of(page, BLUE).mean(axis=0), blue, atol=2)
    assert not len(pixels_of(page, ORANGE))

    page.mouse.down()
    page.mouse.move(blue[0] + 50, blue[1] - 30)
    page.mouse.up()
    np.testing.assert_allclose(pixels_of(page, BLUE).mean(axis=0) - blue, [50, -30], atol=2)
    page.click("#reset")
    np.testing.assert_allclose(pixels_of(page, ORANGE).mean(axis=0), orange, atol=1)


def test_legend_search_and_colouring(corners):
    page, entries = corners, corners.locator("#legend button")
    assert entries.locator("span").all_inner_texts() == ["a", "b", "c", "no label"]
    blue = pixels_of(page, BLUE).mean(axis=0)
    entries.first.click()
    page.mouse.move(*blue)
    assert not len(pixels_of(page, BLUE))
    assert page.is_hidden("#tip")
    assert page.inner_text("#shown") == "3 of 4 rows shown"
    entries.nth(1).dblclick()
    assert page.inner_text("#shown") == "1 of 4 rows shown"
    entries.nth(1).dblclick()
    assert page.inner_text("#shown") == "4 of 4 rows shown"

    page.mouse.move(0, 0)
    page.fill("#find", "N")
    assert page.inner_text("#shown") == "2 of 4 rows match"
    assert len(pixels_of(page, ORANGE))
    assert not len(pixels_of(page, BLUE))
    page.select_option("#colouring", "community")
    assert entries.locator("span").first.inner_text() == "1"


def test_names_and_labels_stay_text(report, ring, visit):
    texts = ["</script><script>window.ran = 1</script>", "<!--<script>", "<b>{{ 7 * 7 }}</b>", "=1+1 &amp; \"007'"]
    page = visit(report(features=CORNERS, graph=ring(4), names=texts, labels=texts, batch=texts, title=texts[0]).path)
    assert sorted(page.locator("#legend span").all_inner_texts()) == sorted(texts)
    assert page.inner_text("h1 span") == texts[0]
    page.mouse.move(*pixels_of(page, PALETTE[2]).mean(axis=0))
    assert page.locator("#tip div").all_inner_texts()[:2] == [texts[2], f"label: {texts[2]}"]
    assert page.evaluate("[window.ran, document.scripts.length, document.querySelector('b')]") == [None, 2, None]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("n", "d", "labels"), [(1, 16, ["a"]), (2, 1, None), (3, 3, [None] * 3), (3, 2, [1, 1, 2])])
def test_tiny_runs(report, ring, visit, n, d, labels):
    features = np.random.default_rng(0).normal(size=(n, d))
    page = visit(report(features=features, graph=ring(n), labels=labels, X=features).path)
    assert page.inner_text("#shown") == f"{n} of {n} rows shown"
    assert len(pixels_of(page, BLUE)) > 20
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")


def test_70000_rows_in_hundreds_of_classes(report, ring, visit):
    n = 70_000
    labels = np.where(np.arange(n) < 400, np.arange(n), np.nan)
    features = np.random.default_rng(0).random((n, 2))
    written = report(features=features, graph=ring(n), labels=labels, names=[f"cell-{row}" for row in range(n)])
    assert written.path.stat().st_size < 5e6
    page = visit(written.path)
    assert page.locator("#legend button").count() == 401
    assert len(pixels_of(page, GREY)) > 1000
    page.fill("#find", "cell-69999")
    assert page.inner_text("#shown") == "1 of 70,000 rows match"


def test_a_request_would_be_noticed(tmp_path, visit):
    (tmp_path / "leaky.html").write_text('<img src="beside.png">')
    visit(tmp_path / "leaky.html")
    assert visit.trouble
    visit.trouble.clear()
