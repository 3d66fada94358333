"""The page's rows in Chromium and in Firefox: the list, the search and the download."""

import csv
import io

import pytest

from hisosom_cli.cli.main import run_command_line
from support.browsers import ChromiumTab, FirefoxTab, eventually, launch_chromium
from support.drawn import HOSTILE, topic_run, topic_table

DESKTOP, PHONE = (1280, 900), (375, 667)
TEXTS = topic_table()["title"].to_pylist()
SAVE = "#node .count button"


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def tab(request, tmp_path_factory):
    if request.param == "chromium":
        with launch_chromium() as browser:
            yield ChromiumTab(browser)
    else:
        yield (firefox := FirefoxTab(tmp_path_factory.mktemp("firefox")))
        firefox.driver.cleanup()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    run, folder = topic_run(tmp_path_factory.getbasetemp()), tmp_path_factory.mktemp("page")
    call = ["-q", "-j", 1, "-r", run, "export", "--rows", "-o", folder / "rows.csv"]
    call += ["report", "--text", "title", "--keep", "shelf,price,day", "-o", folder / "a.html"]
    assert run_command_line(list(map(str, call))) == 0
    return folder


@pytest.fixture
def visit(tab, folder):
    def opened(size=DESKTOP, address=""):
        tab.visit((folder / "a.html").as_uri() + address, *size)
        eventually(lambda: tab.texts("#node h2"))
        return tab

    return opened


def read(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline="")))


def exported(folder, keep):
    """The lines of `export --rows` that pass the test `keep`."""
    lines = read((folder / "rows.csv").read_bytes())
    return routes(filter(keep, lines))


def routes(lines):
    return [{k: line[k] for k in ("row", "id", "node_1", "node_2", "cluster")} for line in lines]


def listed_rows(tab):
    return [int(text.split()[1]) for text in tab.texts("#node .rows summary .quiet")]


def tab_to(tab, selector):
    for _ in range(12):
        if tab.js("return document.activeElement.matches(given)", selector):
            return
        tab.press("Tab")
    pytest.fail(f"Tab does not reach {selector}")


def test_a_node_s_rows_are_listed_and_saved_by_keyboard(visit, folder):
    tab = visit()
    tab.js("document.getElementById('frame').focus()")
    tab.press("ArrowRight")
    for level in "node_1", "node_2":
        node = tab.js("return document.getElementById('node').dataset.node")
        expected = exported(folder, lambda line: line[level] == node)  # noqa: B023
        assert tab.texts("#node .count strong") == [f"{len(expected)} rows"]
        assert set(listed_rows(tab)) <= {int(line["row"]) for line in expected}
        assert len(listed_rows(tab)) == min(30, len(expected))
        tab_to(tab, SAVE)
        assert routes(read(tab.download(lambda: tab.press("Enter")))) == expected
        tab.js("document.getElementById('frame').focus()")
        tab.press("Enter", "ArrowRight")


@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_a_search_lists_and_saves_hostile_text_as_text(visit, folder, size):
    tab = visit(size)
    tab.press("/")
    tab.type("VIOLIN")
    tab.press("Enter")
    expected = exported(folder, lambda line: "violin" in TEXTS[int(line["row"])])
    tab.wait_for("#node .count", f"{len(expected)} rows")
    assert set(tab.texts("#node mark")) == {"violin"}
    lines = read(tab.download(lambda: tab.click(SAVE)))
    assert routes(lines) == expected
    guarded = [HOSTILE[0], *(f"'{text}" for text in HOSTILE[1:4])]
    assert [line["title"] for line in lines[:4]] == guarded
    assert {line["shelf"] for line in lines} <= {"x", "'=y", "z"}
    assert [float(line["price"]) for line in lines[:4]] == topic_table()["price"].to_pylist()[:4]
    assert lines[3]["day"] == "2020-01-04"

    for query, found in ("<img", HOSTILE[0]), ("creme 猫", HOSTILE[3]):
        tab.press("/")
        tab.type(query)
        tab.press("Enter")
        tab.wait_for("#node h2", query)
        assert tab.texts("#node .rows bdi") == [found]
    assert tab.js("return document.querySelectorAll('img, script').length") == 3
    assert tab.js("return document.documentElement.scrollWidth <= innerWidth")
    tab.press("Escape")
    tab.wait_for("#node h2", "900 rows")


def test_a_word_matches_only_where_words_begin_and_the_address_has_it(visit):
    visit(address="#search=iolin").wait_for("#node .count", "0 rows")
    count = sum("of soups" in text for text in TEXTS)
    visit(address='#search="of+soup"').wait_for("#node .count", f"{count} rows")


def test_a_cluster_s_rows_come_from_the_table(visit, folder):
    tab = visit(PHONE)
    tab.click("[data-cluster='1']")
    expected = exported(folder, lambda line: line["cluster"] == "1")
    tab.wait_for("#node .count", f"{len(expected)} rows")
    tab.click("#node > button")
    assert len(set(listed_rows(tab))) == 60
    assert routes(read(tab.download(lambda: tab.click(SAVE)))) == expected


def test_dragged_areas_share_out_the_rows(visit, folder):
    tab, saved = visit(), []
    box = tab.box("#frame")
    left, right, top, bottom = box["left"] + 4, box["right"] - 4, box["top"] + 4, box["bottom"] - 4
    middle = int((left + right) / 2)
    outline = [(middle, top), (right, top), (right, bottom), (middle, bottom)]
    for points in [(left, top), (middle, bottom)], outline:  # a box's diagonal, then a loop
        tab.click("#area")
        tab.drag(points)
        tab.wait_for("#node h2", "The area")
        saved.append(routes(read(tab.download(lambda: tab.click(SAVE)))))
    assert all(saved)
    assert sorted(sum(saved, []), key=lambda line: int(line["row"])) == exported(folder, bool)  # noqa: RUF017
    tab.js("document.getElementById('frame').focus()")
    tab.press("a")
    tab.wait_for("#node .count", "900 rows")
