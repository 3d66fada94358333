"""The report in headless Chromium, used as a person would use it."""

import os
import re
import shlex
import shutil
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest

from hisosom_cli.io.artifact import creating
from hisosom_cli.io.inputs import TableInput, training_source
from hisosom_cli.io.model_file import add_model, read_model
from hisosom_cli.streams.workers import Threads
from hisosom_cli.views.colours import MASKED, RAMPS, category_colour, channels
from hisosom_cli.views.metrics import routed_metrics
from hisosom_cli.views.notebook import make_report
from hisosom_cli.views.report import page as report
from hisosom_cli.views.rows import place_rows
from support.browsers import launch_chromium
from support.drawn import (
    COLUMNS,
    KINDS,
    LABELS,
    TOPICS,
    awkward_run,
    field,
    grid,
    made_to_order,
    mixed_run,
    topic_run,
)

DESKTOP = {"viewport": {"width": 1280, "height": 900}}
PHONE = {"viewport": {"width": 375, "height": 667}, "has_touch": True, "is_mobile": True}
PIXEL = """(canvas, [x, y]) => '#' + [...canvas.getContext('2d').getImageData(x, y, 1, 1).data]
    .slice(0, 3).map((part) => part.toString(16).padStart(2, '0')).join('')"""


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as launched:
        yield launched


@pytest.fixture
def run(tmp_path_factory):
    return awkward_run(tmp_path_factory.getbasetemp())


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a file or a model. Nothing else may be fetched, and nothing may go wrong or pop up."""
    pages, requests, trouble, path = [], [], [], tmp_path / "it's 100% é" / "report.html"
    path.parent.mkdir()

    def opened(what, address="#view=map", device=DESKTOP, rows=None, **options):
        if isinstance(what, os.PathLike):
            shutil.copy(what, path)
        else:
            path.write_bytes(
                report.make_page(report.PageContent(what, routed_metrics(what), rows), **options)
            )
        pages.append(page := browser.new_page(**{"reduced_motion": "reduce"} | device))
        page.set_default_timeout(20_000)
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("console", lambda said: said.type == "error" and trouble.append(said.text))
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.goto(path.as_uri() + address)
        page.locator("#node h2").wait_for()
        return page

    opened.folder = path.parent
    yield opened
    for page in pages:
        page.close()
    assert {unquote(url.partition("#")[0]) for url in requests} == {f"file://{path}"}
    assert not trouble


def spot(page, model, node):
    """Where in the frame the node should be: its map is centred, and as large as fits."""
    box, tree = page.locator("#frame").bounding_box(), model.tree
    frame, z = (
        np.array([box["width"], box["height"]]),
        tree.nodes.z[tree.children(tree.nodes.parent[node])],
    )
    size = min(150, *(frame / (np.ptp(z, axis=0) + np.array([1.2, 1.3]))))
    x, y = frame / 2 + (tree.nodes.z[node] - (z.min(0) + z.max(0)) / 2) * size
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
    return page.locator("#trail a").evaluate_all("(all) => all.map((a) => a.firstChild.data)")


def button(page, name):
    return page.get_by_role("button", name=name)


def focus(page):
    return page.evaluate("document.activeElement.id")


def settled(page, address):
    page.wait_for_url(lambda url: url.partition("#")[2] == address)


def chosen(page):
    return int(page.locator("#node").get_attribute("data-node"))


def pointed(page):
    return int(re.search(r"Node (\d+)", page.locator("#tip").inner_text())[1])


def test_open_hover_recolour_descend_and_return(visit, run):
    page, model = visit(run / "report.html"), read_model(run / "model.h5")
    root, frame = model.tree.level(1), page.locator("#frame")
    assert page.locator("#metrics tbody tr").count() == 4
    assert "data.scale" in page.locator("#settings").inner_text()
    assert "holds every node" in page.locator("#omissions").inner_text()
    for term in "Gaps", "Grey cells", "scaled space", "A bar runs", "Mean quantisation error":
        assert page.get_by_text(term).first.is_visible()

    node = int(model.tree.nodes.parent[-1])
    frame.hover(position=spot(page, model, node))
    assert pointed(page) == node
    frame.click(position=spot(page, model, node))
    assert chosen(page) == node
    assert f"whose node_1 is {node}," in page.locator("#node").inner_text()
    assert page.locator("#node code").inner_text().endswith("export --rows -o rows.csv")
    assert listed(page, "facts")["Training rows"] == str(root.hits[node])
    values, x = listed(page, "values"), model.describe(np.arange(len(root.x))).x
    assert list(values) == COLUMNS
    assert (abs(np.array([*values.values()], float) - x[node]) < 1e-3 * np.ptp(x, axis=0)).all()

    assert fill(page, model, node) == category_colour(root.label[node])
    page.get_by_role("button", name="Hits").click()
    assert fill(page, model, root.hits.argmax()) == RAMPS["count"][-1]
    page.get_by_label("Colour by a column").select_option(label=COLUMNS[3])
    assert fill(page, model, x[:, 3].argmin()) == RAMPS["value"][0]
    assert fill(page, model, x[:, 3].argmax()) == RAMPS["value"][-1]
    page.get_by_role("button", name="Distance").click()
    assert "neighbours" in page.locator("#legend").inner_text()

    frame.click(position=spot(page, model, node))  # the second click
    assert trail(page) == ["Root map", f"Node {node}"]
    child = model.tree.children(node)[-1]
    frame.click(position=spot(page, model, child))
    assert chosen(page) == child
    assert "no child map" in page.locator("#node").inner_text()
    page.get_by_role("button", name="Back").click()
    assert trail(page) == ["Root map"]
    assert page.get_by_role("button", name="Back").is_disabled()


def test_users_text_stays_text(visit, run):
    page = visit(run / "report.html")
    assert page.locator("h1").text_content() == "<b>&awkward.csv"
    assert sorted(page.locator("#legend bdi").all_text_contents()) == sorted(LABELS)
    assert page.locator("#column option").all_text_contents()[1:] == COLUMNS
    page.locator("#column").select_option(label=COLUMNS[0])
    assert COLUMNS[0] in page.locator("#legend").inner_text()
    assert page.locator("script").count() == 3
    assert page.locator("img, b").count() == 0


def test_the_keyboard_is_enough(visit, run):
    page = visit(made_to_order(run, [grid(3, 4), grid(2, 2)]))

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)
        return chosen(page)

    press(*["Tab"] * 11)  # two views, the box and its button, five colourings, the trail, the map
    assert focus(page) == "frame"
    assert press(*["ArrowUp"] * 2, *["ArrowLeft"] * 4) == 0
    assert [press(key) for key in ("ArrowRight", "ArrowDown", "ArrowDown")] == [1, 5, 9]
    assert "Node 9" in page.locator("#spoken").text_content()
    press("Enter")
    assert trail(page) == ["Root map", "Node 9"]
    assert press("ArrowRight") in range(12 + 9 * 4, 12 + 10 * 4)
    assert press("Escape") == 9
    assert trail(page) == ["Root map"]

    press("Enter")
    button(page, "Hits").press("Enter")
    press("Escape")
    assert (trail(page), focus(page)) == (["Root map"], "frame")
    press("Enter")
    page.get_by_role("link", name="Root map").press("Enter")
    assert (trail(page), focus(page)) == (["Root map"], "frame")


@pytest.mark.parametrize("shape", [[2, 5], [3, 2, 5]], ids=["grey", "planes first"])
def test_the_panel_shows_the_image(visit, run, shape):
    x = np.zeros((4, np.prod(shape)))
    x[:, 0] = x[2, 9] = 1
    model = made_to_order(run, [grid(2, 2)], x, image_shape=shape)
    page = visit(model)
    page.locator("#frame").click(position=spot(page, model, 2))
    lit, picture = "#ffffff" if len(shape) == 2 else "#ff0000", page.locator("#node canvas")
    seen = [picture.evaluate(PIXEL, [x, y]) for y in range(2) for x in range(5)]
    assert seen == [lit, *["#000000"] * 8, lit]


def test_fields_are_drawn_as_in_the_plot(visit, run):
    page, (*_, white, _, _, red) = visit(field(run)), RAMPS["signed"]
    picture = page.locator("#node canvas")
    seen = [picture.evaluate(PIXEL, [x, y]) for y in range(2) for x in range(3)]
    assert (seen[0], seen[5]) == (red, MASKED)
    assert set(seen[1:5]) <= {white, "#f6f6f7", "#f7f6f5"}
    assert page.locator("#legend .scale").inner_text().split() == ["-1.98", "≥", "1.98"]
    extent = "sst (K), from 20°N 5°W at the top left to 10°N 5°E"
    assert extent in page.locator("#legend").inner_text()
    assert page.locator("#column option").all_text_contents()[1:3] == ["10°N 5°W", "10°N 0°E"]
    picture.hover(position={"x": 3, "y": 3})
    assert page.locator(".reading").inner_text() == "20°N 5°W: 2 K"


def test_the_panel_stays_while_the_pointer_goes_to_its_button(visit, run):
    model = made_to_order(run, [grid(3, 4), grid(2, 2)])
    page = visit(model)
    page.locator("#frame").click(position=spot(page, model, 4))
    page.locator("#frame").hover(position=spot(page, model, 7))
    button(page, "Open its map").click()
    assert trail(page) == ["Root map", "Node 4"]
    page.get_by_label("Find a node").press("Escape")
    assert trail(page) == ["Root map", "Node 4"]


def test_one_odd_node_does_not_take_the_scale_and_counts_are_short(visit, run):
    model = made_to_order(run, [grid(1, 4)], [[0], [1], [2], [1e3]])
    nodes = model.tree.nodes
    nodes.mass[:] = nodes.hits[:] = 18_400, 1200, 999, 1
    nodes.mqe[:] = 1, 2, 3, 500
    page = visit(model, "#view=map&colour=error", DESKTOP | {"color_scheme": "dark"})
    assert page.locator("#legend .scale").inner_text().split() == ["1", "≥", "3"]
    assert fill(page, model, 2) == fill(page, model, 3) == RAMPS["distance"][-1]
    button(page, "Highest: node 3, 500").click()
    assert chosen(page) == 3
    page.locator("#column").select_option(label="c0")
    assert fill(page, model, 2) == RAMPS["value"][-1]
    page.evaluate(
        "written = []; CanvasRenderingContext2D.prototype.fillText = (t) => written.push(t); 0"
    )
    button(page, "Hits").click()
    assert page.evaluate("written") == ["18k", "1.2k", "999", "1"]


def test_addresses_and_the_box_find_any_node_and_commands_run(visit, run, cli, tmp_path):
    model = made_to_order(run, [grid(4, 5), grid(10, 10)])
    busiest, quietest = np.argsort(model.tree.level(1).hits)[[-1, 0]]
    leaf, omitted = (model.tree.children(node)[7] for node in (busiest, quietest))
    page = visit(model, f"#node={leaf}", most_bytes=300_000)
    assert (chosen(page), trail(page)) == (leaf, ["Root map", f"Node {busiest}"])
    for node, said in (omitted, "is at level 2, but is left out"), (2020, "from 0 to 2019"):
        page.evaluate(f"location.hash = 'node={node}'")
        page.get_by_role("alert").get_by_text(said).wait_for()
    page.get_by_label("Find a node").fill(str(quietest))
    page.keyboard.press("Enter")
    assert (chosen(page), trail(page)) == (quietest, ["Root map"])
    assert "is left out" in page.locator("#node").inner_text()
    assert "of 20 maps left out" in page.locator("#omissions").inner_text()

    with creating(visit.folder / "model.h5") as writer:
        add_model(writer, model)
    shutil.copy(run / "hisosom-run.yaml", visit.folder)
    for command in page.locator("code", has_text=" plot ").all_inner_texts():
        cli(*shlex.split(command)[1:])
    assert (tmp_path / f"node-{quietest}.png").exists()


def test_history_follows_the_tree_and_a_reload_keeps_the_view(visit, run):
    model = made_to_order(run, [grid(2, 2)] * 3)
    page = visit(model)
    length = page.evaluate("history.length")
    for _ in range(3):
        page.locator("#frame").dblclick(position=spot(page, model, 1))
        settled(page, "node=1&view=map")
        button(page, "Back").click()
        settled(page, "view=map")
    assert page.evaluate("history.length") == length + 1
    for node in 1, 9:
        page.locator("#frame").dblclick(position=spot(page, model, node))
    page.locator("#column").select_option(label="c2")
    page.reload()
    assert trail(page) == ["Root map", "Node 1", "Node 9"]
    assert page.locator("#column").input_value() == "2"
    page.go_back()
    settled(page, "node=1&view=map&column=c2")
    assert trail(page) == ["Root map", "Node 1"]
    page.go_forward()
    page.get_by_role("link", name="Root map").click()
    settled(page, "view=map&column=c2")
    page.go_back()
    assert page.url == "about:blank"


def tree_spot(page, model, node, within=-1):
    """Where in the whole tree's frame the node is, when the camera is on the map of `within`."""
    box, (place, width) = (
        page.locator("#frame").bounding_box(),
        (model.layout.place, model.layout.width),
    )
    frame, z = np.array([box["width"], box["height"]]), model.tree.level(1).z
    middle, scale = (
        (z.min(0) + z.max(0)) / 2,
        min(frame / (np.ptp(z, axis=0) + np.array([1.2, 1.3]))),
    )
    if within >= 0:
        middle, scale = place[within], 0.8 * min(frame) / width[within]
    return dict(zip("xy", (frame / 2 + (place[node] - middle) * scale).tolist(), strict=True))


@pytest.fixture
def deep(run):
    return made_to_order(run, [grid(3, 4), grid(5, 5), grid(10, 10)], labels=list("abcde"))


def level(page):
    return int(re.search(r"Level (\d) of 3", page.locator("#legend").inner_text())[1])


def test_the_whole_tree_zooms_and_pans_with_the_mouse(visit, deep):
    page, node = visit(deep, device=DESKTOP | {"reduced_motion": "no-preference"}), 12 + 5 * 25 + 3
    button(page, "Whole tree").click()
    frame, at, leaf = (
        page.locator("#frame"),
        tree_spot(page, deep, node),
        deep.tree.children(node)[8],
    )
    frame.hover(position=at)
    assert (level(page), pointed(page)) == (2, node)
    colour = page.locator("#map").evaluate(PIXEL, [at["x"], at["y"] - 4])
    assert colour == category_colour(deep.tree.nodes.label[node])

    page.mouse.wheel(0, -600)  # four times closer, about the pointer
    page.locator("#legend").get_by_text("Level 3").wait_for()
    there = {axis: at[axis] + 4 * (tree_spot(page, deep, leaf)[axis] - at[axis]) for axis in "xy"}
    frame.hover(position=there)
    assert pointed(page) == leaf
    box = frame.bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"] + there["x"] + 50, box["y"] + there["y"] + 30)
    page.mouse.up()
    frame.hover(position=there)
    assert pointed(page) != leaf
    frame.dblclick(position={"x": there["x"] + 50, "y": there["y"] + 30})
    assert (chosen(page), trail(page)) == (leaf, ["Root map", "Node 5", f"Node {node}"])
    settled(page, f"node={leaf}")
    page.reload()
    frame.hover(position=tree_spot(page, deep, leaf + 1, node))
    assert pointed(page) == leaf + 1
    button(page, "Fit it all in").click()
    settled(page, "root")
    assert trail(page) == ["Root map"]


def test_the_whole_tree_by_keyboard(visit, deep):
    page = visit(deep, "#view=tree&node=5")
    frame = page.locator("#frame")
    frame.press("ArrowRight")
    assert (node := chosen(page)) in deep.tree.children(5)
    frame.press("Enter")
    assert trail(page) == ["Root map", "Node 5", f"Node {node}"]
    for key in "Escape", *["Shift+ArrowRight"] * 8:
        frame.press(key)
    assert trail(page) == ["Root map", "Node 6"]
    for key, depth in ("0", 2), ("+", 3), ("-", 2):
        frame.press(key)
        page.locator("#legend").get_by_text(f"Level {depth}").wait_for()


def test_on_a_phone_a_tap_s_result_is_in_view_and_fingers_zoom(visit, deep):
    page = visit(deep, device=PHONE)
    frame, shown = page.locator("#frame"), page.locator("#keys").inner_text()
    assert "Tap" in shown
    assert "click" not in shown

    frame.scroll_into_view_if_needed()
    before = frame.bounding_box()
    frame.tap(position=spot(page, deep, 1))
    assert (chosen(page), pointed(page), trail(page)) == (1, 1, ["Root map"])
    assert frame.bounding_box() == before
    button(page, "Open its map").tap()
    assert frame.bounding_box()["y"] >= 0
    for _ in range(2):
        frame.tap(position=spot(page, deep, 40))
    assert trail(page) == ["Root map", "Node 1", "Node 40"]
    assert page.evaluate("document.documentElement.scrollWidth") == 375

    button(page, "Whole tree").tap()
    button(page, "Fit it all in").tap()
    page.locator("#legend").get_by_text("Level 2").wait_for()
    box, fingers = frame.bounding_box(), page.context.new_cdp_session(page)
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    for kind, reach in ("touchStart", 15), ("touchMove", 60), ("touchMove", 120), ("touchEnd", 0):
        points = [{"x": x + side * reach, "y": y} for side in (-1, 1) if reach]
        fingers.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    page.locator("#legend").get_by_text("Level 3").wait_for()


def test_clusters_and_categories(visit, tmp_path_factory):
    run = mixed_run(tmp_path_factory.getbasetemp())
    page, model = visit(run / "report.html"), read_model(run / "model.h5")
    kinds = model.nodes(1).x[:, 2].astype(int)
    for node in kinds.argmin(), kinds.argmax():
        cluster, kind = (
            model.describe([node]).cluster[0],
            model.data.categories["kind"][kinds[node]],
        )
        page.locator("#frame").click(position=spot(page, model, node))
        assert fill(page, model, node) == category_colour(cluster)
        assert listed(page, "facts")["Cluster"] == str(cluster)
        assert listed(page, "values")["kind"] == kind
        markers = page.locator("#clusters tbody tr").nth(cluster).locator(".marker")
        assert f"kind=oak {100 * (kind == 'oak')}%" in markers.all_inner_texts()
    page.locator("#column").select_option(label="kind")
    assert page.locator("#legend bdi").all_text_contents() == KINDS
    assert page.locator("i").count() == 0


def test_the_table_of_clusters_names_labels_and_lends_them_no_colour(visit, run, cli):
    shutil.copytree(run, "a")
    cli("-r", "a", "cluster", "-k", 4, "eval", "report")
    page = visit(Path("a/report.html"))
    said = page.locator("#clusters").inner_text()
    assert "all 900 rows" in said
    assert all(label in said for label in LABELS)
    assert page.locator("#clusters .swatch").first.is_visible()
    button(page, "Label").click()
    assert not page.locator("#clusters .swatch").first.is_visible()
    assert 25 <= float(page.locator("#tiles dd").last.inner_text().rstrip("%")) < 40


def test_back_undoes_a_zoom_and_plus_follows_the_chosen_node(visit, deep):
    page, corner = visit(deep, ""), 12 + 11 * 25 + 24
    frame = page.locator("#frame")
    frame.click(position=tree_spot(page, deep, corner))
    for _ in range(4):
        button(page, "Zoom in").click()
    settled(page, "node=11")
    assert trail(page) == ["Root map", "Node 11"]
    page.go_back()
    settled(page, "root")
    assert trail(page) == ["Root map"]


def test_scales_span_the_view_and_leave_out_nodes_whose_maps_are_missing(visit, run):
    model = made_to_order(run, [grid(4, 5), grid(10, 10)], 1)
    nodes, busiest = model.tree.nodes, int(model.tree.level(1).hits.argmax())
    nodes.mqe[:] = np.where(nodes.parent < 0, 50, 1 + np.arange(len(nodes.x)) % 2)
    nodes.x[20:, 0] += 100 * nodes.parent[20:]
    page = visit(model, "#view=tree&colour=error", most_bytes=200_000)
    assert page.locator("#legend .scale").inner_text().split() == ["1", "2"]
    assert "its map is left out" in page.locator("#legend").inner_text()
    page = visit(model, f"#view=tree&node={busiest}&column=c0")
    for _ in range(3):
        page.locator("#frame").press("+")
    page.locator("#legend .scale").get_by_text(f"{100 * busiest}.").wait_for()


def test_a_print_keeps_the_map_s_shape_and_its_legend(visit, run):
    page = visit(run / "report.html", "#view=map&colour=hits")
    page.emulate_media(media="print")
    style = "(part, name) => getComputedStyle(part)[name]"
    assert page.locator("#map").evaluate(style, "objectFit") == "contain"
    assert page.locator("#legend .ramp").evaluate(style, "printColorAdjust") == "exact"


@pytest.fixture
def topics(tmp_path_factory):
    model = read_model(topic_run(tmp_path_factory.getbasetemp()) / "model.h5")
    source = TableInput(training_source(model), None, Threads(1), print)
    return model, source, place_rows(model, source, ["shelf,price,day"], "title")


WATCH_TEXTS = """written = [];
    const { fillText, reset } = CanvasRenderingContext2D.prototype;
    CanvasRenderingContext2D.prototype.reset = function () {
      if (this.canvas.id === 'names') written = [];
      reset.call(this);
    };
    CanvasRenderingContext2D.prototype.fillText = function (text, x, y) {
      const size = this.measureText(text);
      written.push([text, x - size.width / 2, x + size.width / 2,
                    y - size.actualBoundingBoxAscent, y + size.actualBoundingBoxDescent]);
      fillText.call(this, text, x, y);
    }; 0"""
NEXT_FRAME = "new Promise(requestAnimationFrame).then(() => written)"


@pytest.mark.parametrize("device", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_names_never_overlap_and_finer_ones_appear(visit, topics, device):
    model, _, rows = topics
    page, seen = visit(model, "", device, rows), []
    page.evaluate(WATCH_TEXTS)
    page.locator("#frame").press("ArrowRight")
    for key in "0+++++":
        page.locator("#frame").press(key)
        texts, *sides = zip(*page.evaluate(NEXT_FRAME), strict=True)
        left, right, top, bottom = map(np.array, sides)
        touch = (left[:, None] < right) & (top[:, None] < bottom)
        assert (touch & touch.T).sum() == len(texts)
        seen.append(" ".join(texts))
    assert all(any(word in seen[0] for word in topic) for topic in TOPICS), seen[0]
    assert "and thing" not in seen[0]
    assert "and thing" in seen[-1]  # close up, the rows' own texts


def test_points_have_their_text_and_any_kept_column_colours_them(visit, topics):
    model, _, rows = topics
    page, price = visit(model, "", rows=rows), np.array(dict(rows.cells())["price"], float)
    box, z = page.locator("#frame").bounding_box(), model.tree.level(1).z
    frame = np.array([box["width"], box["height"]])
    places = np.column_stack([rows.numbers("x"), rows.numbers("y")])
    scale = min(frame / (np.ptp(z, axis=0) + np.array([1.2, 1.3])))
    places = frame / 2 + (places - (z.min(0) + z.max(0)) / 2) * scale
    gaps = np.sort(np.linalg.norm(places[:, None] - places, axis=2), axis=1)[:, 1]
    page.locator("#column").select_option(label="price")
    for among, ramp in (price < 1, 0), (price > 20, -1):
        x, y = places[lonely := np.argmax(gaps * among)].tolist()
        page.locator("#frame").hover(position={"x": x, "y": y})
        assert page.locator("#tip bdi").first.text_content() == dict(rows.cells())["title"][lonely]
        seen, expected = page.locator("#map").evaluate(PIXEL, [x, y]), RAMPS["value"][ramp]
        assert np.abs(np.subtract(channels(seen), channels(expected))).max() < 25
    page.locator("#column").select_option(label="day")
    assert "2020-01-" in page.locator("#legend .scale").inner_text()
    page.locator("#column").select_option(label="shelf")
    page.locator("#legend").get_by_role("button", name="=y").click()
    assert page.locator("#node .count strong").inner_text() == "300 rows"


def test_a_list_begins_with_the_most_typical_row(visit, topics):
    model, _, rows = topics
    page, own = visit(model, "#node=3", rows=rows), rows.numbers("node_1") == 3
    order = rows.numbers("row")[own][np.argsort(rows.numbers("distance_1")[own])]
    remarks = page.locator("#node .rows summary .quiet").all_text_contents()
    assert remarks == [f"row {row}" for row in order[:30]]


def test_a_sample_says_so_and_counts_all_rows(visit, topics):
    model, _, rows = topics
    page = visit(model, "", rows=rows._replace(sample=rows.sample.slice(0, 200)))
    said = page.locator("#node").inner_text()
    assert all(part in said for part in ("900 rows", "fair sample of 200", "export --rows"))
    page.locator("[data-cluster='0']").click()
    assert page.locator("#node .count strong").inner_text() == f"{rows.cluster_rows[0]} rows"
    assert "whose cluster is 0" in page.locator("#node").inner_text()
    assert "Not trained on: title" in page.locator("#omissions").inner_text()


def test_the_page_works_in_a_notebook_s_frame(browser, topics):
    page, trouble = browser.new_page(), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.set_content(make_report(topics[0], None, topics[1], text="title")._repr_html_())
    inside = page.frame_locator("iframe")
    inside.get_by_label("Search the rows").fill("fjord")
    inside.get_by_text("“fjord”").first.wait_for()
    with page.expect_download() as saved:
        inside.get_by_role("button", name="Download CSV").click()
    assert saved.value.suggested_filename == "fjord.csv"
    assert not trouble


def test_one_node_can_be_coloured_every_way(visit, run):
    page = visit(made_to_order(run, [grid(1, 1)], [[0.0]]))
    for choice in page.locator("#bar button[type]:visible").all():
        choice.click()
        assert "NaN" not in page.locator("#explorer").inner_text()
    page.locator("#column").select_option(label="c0")
    assert listed(page, "values") == {"c0": "0"}
