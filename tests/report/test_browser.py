"""The page in headless Chromium. The `visit` fixture fails any test whose page uses the network or logs an error."""

import base64
import io
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

from featurenet_dist.report.classes import GREY, PALETTE

BLUE, ORANGE = PALETTE[:2]
CORNERS = np.array([[0, 0], [0, 1], [1, 0], [1, 1.0]])


PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}


def settle(page):
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")


def pixels_of(page, colour):
    """Where on the screen the map shows `colour`, as (x, y) rows."""
    settle(page)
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


@pytest.fixture
def crowd(report, ring, visit):
    """S300 down to S1. S1 alone is in the first class, near a corner, and S10 is about five pixels from it."""
    features = np.random.default_rng(0).random((300, 2))
    features[299], features[290] = (0.1, 0.9), (0.108, 0.9)
    names, labels = [f"S{number}" for number in range(300, 0, -1)], ["b"] * 299 + ["a"]
    return visit(report(features=features, graph=ring(300), names=names, labels=labels, batch=[1, 2] * 150).path)


def test_the_exact_match_is_listed_first_hovered_and_zoomed_to(crowd):
    page = crowd
    page.fill("#find", "S1")
    assert page.locator("#matches span").all_inner_texts()[0] == "S1"
    assert page.locator("#matches small").all_inner_texts()[:2] == ["a", "b"]
    assert page.inner_text("#shown") == "111 of 300 rows match"
    assert not len(pixels_of(page, ORANGE))
    spot = pixels_of(page, BLUE).mean(axis=0)
    page.mouse.move(spot[0] + 5, spot[1])
    assert page.locator("#tip div").first.inner_text() == "S1"

    for _ in range(6):
        page.click("#zoom-in")
    box = page.locator("canvas").bounding_box()
    middle = [box["x"] + box["width"] / 2, box["y"] + box["height"] / 2]
    np.testing.assert_allclose(pixels_of(page, BLUE).mean(axis=0), middle, atol=2)
    chosen = page.locator("#matches span").nth(3).inner_text()
    page.locator("#matches button").nth(3).click()
    assert page.locator("#tip div").first.inner_text() == chosen


def test_a_hidden_match_is_said_to_be_hidden_and_reset_restores_every_colouring(crowd):
    page = crowd
    page.locator("#legend button").nth(1).click()
    page.fill("#find", "S300")
    assert page.inner_text("#shown") == "1 of 300 rows match; 1 hidden by the legend"
    assert page.inner_text("#matches small") == "b (hidden)"
    page.select_option("#colouring", "batch")
    page.click("#reset")
    page.select_option("#colouring", "label")
    assert page.inner_text("#shown") == "300 of 300 rows shown"


def test_the_menu_and_the_map_agree_after_going_back(crowd):
    page = crowd
    page.select_option("#colouring", "batch")
    page.fill("#find", "S300")
    page.goto("about:blank")
    page.go_back()
    settle(page)
    legends = {"label": ["a", "b"], "batch": ["1", "2"]}
    assert page.locator("#legend span").all_inner_texts() == legends[page.input_value("#colouring")]
    assert bool(page.input_value("#find")) == ("match" in page.inner_text("#shown"))


def test_print_shows_the_whole_map_in_proportion_and_the_whole_legend(report, ring, visit):
    features = np.vstack([CORNERS, np.full((116, 2), 0.5)])
    page = visit(report(features=features, graph=ring(120), labels=[0] * 4 + [1 + row // 2 for row in range(116)]).path)
    page.click("#zoom-in", click_count=4)
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.evaluate("void (window.requestAnimationFrame = () => 0)")  # paper has no frames
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 700, "height": 1000})
    screen = imread(io.BytesIO(page.screenshot(clip=page.locator("canvas").bounding_box())))[..., :3]
    blue = np.argwhere(np.abs(screen - (0.15 + 0.85 * np.array([0x2F, 0x6F, 0xBA]) / 255)).max(axis=2) < 0.03)
    height, width = np.ptp(blue, axis=0)
    assert width > 250
    assert height == pytest.approx(width, abs=3)
    card, last = page.locator("#map").bounding_box(), page.locator("#legend button").last.bounding_box()
    assert page.locator("#legend button").count() == 59
    assert last["y"] + last["height"] <= card["y"] + card["height"]
    assert page.evaluate("legend.scrollHeight <= legend.clientHeight")


def touch(page, start, end):
    """Move fingers in ten steps from the places `start` to `end`."""
    session = page.context.new_cdp_session(page)
    for step, places in enumerate(np.linspace(start, end, 10)):
        fingers = [{"x": x, "y": y, "id": finger} for finger, (x, y) in enumerate(places)]
        session.send(
            "Input.dispatchTouchEvent", {"type": "touchMove" if step else "touchStart", "touchPoints": fingers}
        )
        settle(page)
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


@pytest.mark.parametrize("visit", [PHONE], indirect=True)
def test_on_a_phone_a_pinch_zooms_and_a_swipe_scrolls(crowd):
    page = crowd
    page.evaluate("document.querySelector('canvas').scrollIntoView({block: 'center'})")
    box, scrolled = page.locator("canvas").bounding_box(), page.evaluate("scrollY")
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    touch(page, [(x, y - 30), (x, y + 30)], [(x, y - 90), (x, y + 90)])
    assert page.evaluate("view.zoom") == pytest.approx(3, rel=0.3)
    assert len(pixels_of(page, ORANGE)) > 100
    assert page.evaluate("[scrollY, visualViewport.scale]") == [scrolled, 1]
    page.tap("#reset")
    touch(page, [(x, y + 100)], [(x, y - 100)])
    assert page.evaluate("scrollY") > scrolled + 100
    assert page.evaluate("[view.x, view.y, view.zoom, document.documentElement.scrollWidth]") == [0, 0, 1, 390]


def test_long_class_names_are_told_apart(report, ring, visit):
    labels = [f"{'tumour of the left lung ' * 4}{arm}{' treated for six weeks' * 4}" for arm in "AABB"]
    written = report(features=CORNERS, graph=ring(4), labels=labels)
    first, second = visit(written.path).locator("#legend span").all_inner_texts()
    assert first != second
    assert len(first) <= 60
    picture = re.search(r'id="class_links".*?base64,([^"]+)', written.html, re.DOTALL)[1]
    assert len(set(re.findall(r">(tumou[^<]*)<", base64.b64decode(picture).decode()))) == 2


def downloaded(page, button):
    with page.expect_download() as download:
        page.click(button)
    return pd.read_csv(download.value.path())


def test_members_and_marking_columns_are_listed_and_offered_as_csv(report, ring, visit):
    groups = np.repeat([0, 1], [40, 30])
    X = np.random.default_rng(0).normal(size=(70, 6)) + np.outer(groups, [12, -9, 0, 0, 0, 0])
    names = ["=1+1", 'a,"b"\n細胞', *(f"s{row}" for row in range(2, 70))]
    table = pd.DataFrame(X, columns=["@up", "down", *"cdef"])
    page = visit(report(features=X - X.mean(axis=0), graph=ring(70), names=names, labels=groups, X=table).path)
    assert "2 communities, all of them stable" in page.inner_text("#conclusion")
    second = page.locator("#members tbody tr").nth(1)
    second.locator("summary").click()
    second.locator("li").first.wait_for()
    assert second.locator("li").all_inner_texts() == names[40:]
    assert second.locator("td").last.inner_text().split() == ["@up", "↑,", "down", "↓"]

    members = downloaded(page, "#members-csv")
    assert members["name"].tolist() == ["'=1+1", *names[1:]]
    np.testing.assert_array_equal(members[["community", "label"]], np.column_stack([groups + 1, groups]))
    markers = downloaded(page, "#markers-csv").query("community == 2")
    assert markers[["column", "auc"]].to_numpy().tolist() == [["'@up", 1], ["down", 0]]
    np.testing.assert_allclose(markers["mean_inside"], X[40:, :2].mean(axis=0))


def test_any_column_of_the_sheet_colours_the_map(report, ring, visit):
    features = np.random.default_rng(0).random((40, 2))
    sheet = {"site": ["x", None] * 20, "age": np.arange(40.0), "community": ["town"] * 40}
    sheet["patient"] = [f"Person {row}" for row in range(40)]
    written = report(features=features, graph=ring(40), sheet=sheet)
    page = visit(written.path)
    assert page.locator("option").all_inner_texts() == ["community", "site", "age", "community"]
    assert "Person 7" not in written.html
    page.select_option("#colouring", "site")
    assert page.locator("#legend span").all_inner_texts() == ["x", "no value"]
    page.select_option("#colouring", "age")
    ranges = page.locator("#legend span").all_inner_texts()
    assert (len(ranges), ranges[0], ranges[-1]) == (8, "0 to 3", "34 to 39")
    assert len(pixels_of(page, "#440154"))


def test_a_request_would_be_noticed(tmp_path, visit):
    (tmp_path / "leaky.html").write_text('<img src="beside.png">')
    visit(tmp_path / "leaky.html")
    assert visit.trouble
    visit.trouble.clear()
