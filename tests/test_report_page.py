"""The report in headless Chromium, used as a person would use it."""

import os
import shutil

import numpy as np
import pytest
from drawn import COLUMNS, LABELS, awkward_run, grid, made_to_order

from hisosom_cli.io.model_file import read_model
from hisosom_cli.views import report
from hisosom_cli.views.wording import Figures, label_colour

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]
PIXEL = """(canvas, [x, y]) => '#' + [...canvas.getContext('2d').getImageData(x, y, 1, 1).data]
    .slice(0, 3).map((part) => part.toString(16).padStart(2, '0')).join('')"""


@pytest.fixture(scope="module")
def browser():
    missing = pytest.fail if os.environ.get("HISOSOM_REQUIRE_BROWSER") else pytest.skip
    found = map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
    if not (path := next(filter(None, found), None)):
        missing("there is no chromium on PATH")
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        missing("playwright is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def run(tmp_path_factory):
    return awkward_run(tmp_path_factory.getbasetemp())


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a file or a model. Nothing else may be fetched, and nothing may go wrong or pop up."""
    page, requests, trouble = browser.new_page(viewport={"width": 1280, "height": 900}), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
    path = tmp_path / "report.html"

    def opened(what, **options):
        if isinstance(what, os.PathLike):
            shutil.copy(what, path)
        else:
            path.write_bytes(report.page(what, Figures.of(what, None), **options))
        page.goto(path.as_uri())
        return page

    yield opened
    page.close()
    assert {url.partition("#")[0] for url in requests} == {path.as_uri()}
    assert not trouble


def spot(page, model, node):
    """Where in the frame the node should be: its map is centred, and as large as fits."""
    box, tree = page.locator("#frame").bounding_box(), model.tree
    frame, z = (
        np.array([box["width"], box["height"]]),
        tree.nodes.z[tree.children(tree.nodes.parent[node])],
    )
    size = min(150, *(frame / (np.ptp(z, axis=0) + np.array([1.2, 1.3]))))
    x, y = frame / 2 + (tree.nodes.z[node] - (z.min(0) + z.max(0)) / 2) * (size, -size)
    return {"x": float(x), "y": float(y)}


def fill(page, model, node):
    at = spot(page, model, node)
    return page.locator("#map").evaluate(PIXEL, [at["x"], at["y"] - 16])  # above any caption


def listed(page, name):
    names, values = (
        page.locator(f"#node .{name} {tag}").all_text_contents() for tag in ("dt", "dd")
    )
    return dict(zip(names, values, strict=True))


def trail(page):
    return page.locator("#trail a").all_text_contents()


def chosen(page):
    return int(page.locator("#node h2").text_content().removeprefix("Node "))


def test_open_hover_recolour_descend_and_return(visit, run):
    page, model = visit(run / "report.html"), read_model(run / "model.h5")
    root, frame = model.tree.level(1), page.locator("#frame")
    assert page.locator("#metrics tbody tr").count() == 4
    assert "data.scale" in page.locator("#settings").inner_text()
    assert page.locator("#omissions").is_hidden()

    node = int(model.tree.nodes.parent[-1])
    frame.hover(position=spot(page, model, node))
    assert chosen(page) == node
    assert listed(page, "facts")["Training rows"] == str(root.hits[node])
    values, x = listed(page, "values"), model.describe(np.arange(len(root.x))).x
    assert list(values) == COLUMNS
    assert (abs(np.array([*values.values()], float) - x[node]) < 1e-3 * np.ptp(x, axis=0)).all()

    assert fill(page, model, node) == label_colour(root.label[node])
    page.get_by_role("button", name="Hits").click()
    assert fill(page, model, root.hits.argmax()) == "#08306b"
    page.get_by_label("Colour by a column").select_option(label=COLUMNS[3])
    assert fill(page, model, x[:, 3].argmin()) == "#440154"
    assert fill(page, model, x[:, 3].argmax()) == "#fde725"
    page.get_by_role("button", name="Distance").click()
    assert "neighbours" in page.locator("#legend").inner_text()

    frame.click(position=spot(page, model, node))
    assert trail(page) == ["Root map", f"Node {node}"]
    child = model.tree.children(node)[-1]
    frame.click(position=spot(page, model, child))
    assert chosen(page) == child
    assert "no child map" in page.locator("#node").inner_text()
    page.get_by_role("button", name="Back").click()
    assert trail(page) == ["Root map"]
    assert page.get_by_role("button", name="Back").is_disabled()

    page.go_back()
    page.get_by_role("link", name=f"Node {node}").wait_for()
    page.reload()
    assert trail(page) == ["Root map", f"Node {node}"]
    page.get_by_role("link", name="Root map").click()
    page.get_by_role("link", name=f"Node {node}").wait_for(state="detached")


def test_users_text_stays_text(visit, run):
    page = visit(run / "report.html")
    assert page.locator("h1").text_content() == "<b>&awkward.csv"
    assert sorted(page.locator("#legend bdi").all_text_contents()) == sorted(LABELS)
    assert page.locator("#column option").all_text_contents()[1:] == COLUMNS
    page.locator("#column").select_option(label=COLUMNS[0])
    assert COLUMNS[0] in page.locator("#legend").inner_text()
    assert page.locator("script").count() == 2
    assert page.locator("img, b").count() == 0


def test_the_keyboard_is_enough(visit, run):
    page = visit(made_to_order(run, [grid(3, 4), grid(2, 2)]))

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)
        return chosen(page)

    press(*["Tab"] * 6)  # the trail, three colourings, the menu, the map
    assert page.evaluate("document.activeElement.id") == "frame"
    assert press(*["ArrowDown"] * 2, *["ArrowLeft"] * 4) == 0
    assert [press(key) for key in ("ArrowRight", "ArrowUp", "ArrowUp")] == [1, 5, 9]
    assert "Node 9" in page.locator("#spoken").text_content()
    press("Enter")
    assert trail(page) == ["Root map", "Node 9"]
    assert press("ArrowRight") in range(12 + 9 * 4, 12 + 10 * 4)
    assert press("Escape") == 9
    assert trail(page) == ["Root map"]


@pytest.mark.parametrize("shape", [[2, 5], [3, 2, 5]], ids=["grey", "planes first"])
def test_hovering_shows_the_image(visit, run, shape):
    x = np.zeros((4, np.prod(shape)))
    x[:, 0] = x[2, 9] = 1
    model = made_to_order(run, [grid(2, 2)], x, image_shape=shape)
    page = visit(model)
    page.locator("#frame").hover(position=spot(page, model, 2))
    lit, picture = "#ffffff" if len(shape) == 2 else "#ff0000", page.locator("#node canvas")
    seen = [picture.evaluate(PIXEL, [x, y]) for y in range(2) for x in range(5)]
    assert seen == [lit, *["#000000"] * 8, lit]


def test_a_map_that_is_left_out_says_so(visit, run):
    model = made_to_order(run, [grid(4, 5), grid(10, 10)])
    page, quietest = visit(model, most_bytes=80_000), model.tree.level(1).hits.argmin()
    assert "of 20 maps left out" in page.locator("#omissions").inner_text()
    page.locator("#frame").click(position=spot(page, model, quietest))
    assert trail(page) == ["Root map"]
    assert f"hisosom plot --node {quietest}" in page.locator("#node").inner_text()


def test_one_node_can_be_coloured_every_way(visit, run):
    page = visit(made_to_order(run, [grid(1, 1)], [[0.0]]))
    for button in page.locator("#modes button:visible").all():
        button.click()
        assert "NaN" not in page.locator("#explorer").inner_text()
    page.locator("#column").select_option(label="c0")
    assert listed(page, "values") == {"c0": "0"}
