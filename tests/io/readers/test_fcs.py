"""Cytometry files, against FlowIO."""

import gzip

import flowio
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hisosom_cli.errors import InputError
from hisosom_cli.io.readers import Roles
from support.reading import query, read, source_of

CHANNELS, MARKERS = ["Time", "FSC-A", "FITC-A", "PE-A"], ["", " ", "CD4", "CD8"]
EVENTS = np.random.default_rng(0).uniform(0, 1000, (9, 4)).astype("f4")


def save(path, markers=MARKERS, **keywords):
    with path.open("wb") as file:
        flowio.create_fcs(file, EVENTS.ravel().tolist(), CHANNELS, markers, keywords)
    return path


def by_hand(events, version, late=0, nextdata=0, **keywords):
    """A data set of integers, which FlowIO cannot write. `late` misplaces the end."""
    start, stop = 1024, 1023 + events.nbytes + late
    text = {"BYTEORD": "4,3,2,1", "DATATYPE": "I", "MODE": "L", "NEXTDATA": nextdata}
    text |= {"PAR": len(events.dtype), "TOT": len(events)}
    text |= {} if version == "2.0" else {"BEGINDATA": start, "ENDDATA": stop}
    for n, name in enumerate(events.dtype.names, 1):
        text |= {f"P{n}N": name, f"P{n}B": 8 * events.dtype[name].itemsize, f"P{n}R": 1024}
    body = "/" + "".join(f"${key}/{value}/" for key, value in (text | keywords).items())
    places = "".join(f"{place:8}" for place in (58, 57 + len(body), start, stop, 0, 0))
    return f"FCS{version}    {places}{body}".ljust(start).encode() + events.tobytes()


def test_markers_name_the_columns_and_time_is_left_out(tmp_path):
    path = save(tmp_path / "t.fcs", timestep="0.5")
    schema, x, *_ = read(path)
    assert (schema.names, schema.left_out) == (["FSC-A", "CD4", "CD8"], {"Time": "time"})
    assert x.dtype == "f4"
    assert_array_equal(x, EVENTS[:, 1:])
    schema, x, *_ = read(path, Roles(columns=("pe-a", "CD4", "Time")))
    assert schema.names == ["CD8", "CD4", "Time"]
    assert_array_equal(x, flowio.FlowData(path).as_array()[:, [3, 2, 0]])


def test_files_match_by_channel_where_markers_are_lacking(tmp_path):
    paths = save(tmp_path / "a.fcs"), tmp_path / "b.fcs.gz"
    paths[1].write_bytes(gzip.compress(save(tmp_path / "b.fcs", None).read_bytes()))
    schema, x, *_ = read(paths)
    assert_array_equal(x, np.tile(EVENTS[:, 1:], (2, 1)))
    assert_array_equal(query(paths[1], schema).x, EVENTS[:, 1:])


def test_another_marker_on_a_channel_is_not_the_same_column(tmp_path):
    schema = read(save(tmp_path / "a.fcs"))[0]
    with pytest.raises(InputError, match=r"lacks the model's 'CD8' and has 'CD19'"):
        query(save(tmp_path / "b.fcs", ["", "", "CD4", "CD19"]), schema)


def test_a_marker_on_two_channels(tmp_path):
    schema = read(save(tmp_path / "t.fcs", ["", "", "CD4", "CD4"]))[0]
    assert schema.names == ["FSC-A", "CD4 (FITC-A)", "CD4 (PE-A)"]


@pytest.mark.parametrize(("key", "names"), [("spillover", "PE-A,FITC-A"), ("spill", "4,3")])
def test_spillover_is_undone_on_request(tmp_path, key, names):
    path = save(tmp_path / "t.fcs", **{key: f"2,{names},1,0.1,0.3,1"})
    assert_array_equal(read(path)[1], EVENTS[:, 1:])
    schema, x, *_ = read(path, compensate=True)
    assert_allclose(x[:, [2, 1]] @ [[1, 0.1], [0.3, 1]], EVENTS[:, [3, 2]])
    assert_array_equal(x[:, 0], EVENTS[:, 1])
    assert_array_equal(query(path, schema, fallback=source_of(path, compensate=True)).x, x)


@pytest.mark.parametrize("keywords", [{}, {"spill": "2,PE-A,APC-A,1,0,0,1"}, {"spill": "1,PE-A,0"}])
def test_no_usable_spillover(tmp_path, keywords):
    with pytest.raises(InputError, match=r"t\.fcs.*spillover.*data\.compensate"):
        read(save(tmp_path / "t.fcs", **keywords), compensate=True)


@pytest.mark.parametrize("version", ["2.0", "3.0", "3.1"])
@pytest.mark.parametrize("widths", [(2, 2), (2, 4)])
def test_integers_with_amplifiers_and_stray_bits(tmp_path, version, widths):
    kinds = [(name, f">u{width}") for name, width in zip("ab", widths, strict=True)]
    events, path = np.array([(5, 512), (0x8007, 1023)], kinds), tmp_path / "t.fcs"
    path.write_bytes(by_hand(events, version, P1G="2", P2E="4,0"))
    expected = flowio.FlowData(path).as_array()
    assert expected[:, 0].tolist() == [2.5, 3.5]
    assert_array_equal(read(path)[1], expected)
    path.write_bytes(by_hand(events, version, late=1, P1G="2", P2E="4,0"))
    assert_array_equal(read(path)[1], expected)


def test_several_data_sets(tmp_path):
    first, second = (np.array([(n,), (9,)], [("a", ">u2")]) for n in (3, 5))
    path = tmp_path / "t.lmd"
    path.write_bytes(by_hand(first, "2.0", nextdata=1028) + by_hand(second, "3.0"))
    with pytest.raises(InputError, match=r"several data sets.*data\.key: 0 \(2 events\), 1"):
        read(path)
    assert read(path, key=("1",))[1].tolist() == [[5], [9]]


@pytest.mark.parametrize("kept", [20, 300, -5])
def test_cut_short(tmp_path, kept):
    path = save(tmp_path / "t.fcs")
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match=r"t\.fcs is damaged"):
        read(path)


def one_event(tmp_path, kind=">u2", names="ab", **keywords):
    events = np.full(1, 512, [(name, kind) for name in names])
    (tmp_path / "t.fcs").write_bytes(by_hand(events, "3.0", **keywords))
    return tmp_path / "t.fcs"


@pytest.mark.parametrize(
    ("kind", "keywords", "expected"),
    [
        (">f4", {"DATATYPE": "F", "P1E": "4,1"}, 512),
        (">u2", {"P1E": "4,1", "P1G": "8"}, 100),
        (">u2", {"P1S": "", "P1E": "4,1"}, 100),
    ],
)
def test_amplifiers_apply_as_the_standard_says(tmp_path, kind, keywords, expected):
    assert read(one_event(tmp_path, kind, **keywords))[1].tolist() == [[expected, 512]]


def test_supplemental_keywords_and_a_doubled_delimiter(tmp_path):
    more = b"/$P1G/4/$P2S/L//D/"
    path = one_event(tmp_path, BEGINSTEXT=1028, ENDSTEXT=1027 + len(more))
    path.write_bytes(path.read_bytes() + more)
    schema, x, *_ = read(path)
    assert (schema.names, x.tolist()) == (["a", "L/D"], [[128, 512]])


@pytest.mark.parametrize(("order", "word"), [("4,3,2,1", "big"), ("1,2,3,4", "little")])
def test_integers_of_24_bits(tmp_path, order, word):
    events = np.frombuffer(b"".join(n.to_bytes(3, word) for n in (70_000, 5)), [("a", "V3")])
    (tmp_path / "t.fcs").write_bytes(by_hand(events, "3.0", BYTEORD=order, P1R=1 << 18))
    assert read(tmp_path / "t.fcs")[1].tolist() == [[70_000], [5]]


def test_clocks_are_left_out_and_fluorescence_is_declared(tmp_path):
    clocks = ["TIME_MSW", "Time LSW", "HDR-T", "HDR-CE", "Event Count"]
    names = [*clocks, "FSC-A", "SS Lin", "FL1-H", "Timer-A", "Pulse Width"]
    schema = read(one_event(tmp_path, names=names))[0]
    assert (list(schema.left_out), schema.fluorescence) == (clocks, ["FL1-H", "Timer-A"])


@pytest.mark.parametrize("names", [["a", "b"], ["FSC-H", "a", "b"]])
def test_the_older_keyword_for_spillover(tmp_path, names):
    path = one_event(tmp_path, names=names, COMP="2,1,0.5,0,1")
    assert read(path, compensate=True)[1][0, -2:].tolist() == [512, 256]


def test_compensation_and_the_key_carry_over_though_the_training_file_is_gone(tmp_path):
    events, path = np.array([(8, 8)], [("a", ">u2"), ("b", ">u2")]), tmp_path / "t.lmd"
    second = by_hand(events, "3.0", SPILLOVER="2,a,b,1,0.5,0,1")
    path.write_bytes(by_hand(events, "2.0", nextdata=1028) + second)
    schema = read(path, key=("1",), compensate=True)[0]
    gone = source_of(tmp_path / "tube.001", key=("1",), compensate=True)
    assert query(path, schema, fallback=gone).x.tolist() == [[8, 4]]


def test_other_markers_do_not_matter_beside_the_chosen_ones(tmp_path):
    paths = save(tmp_path / "a.fcs"), save(tmp_path / "b.fcs", ["", "", "CD4", "CD19"])
    assert read(paths, Roles(columns=("CD4",)))[1].shape == (18, 1)
    with pytest.raises(InputError, match=r"b\.fcs lacks 'CD8'"):
        read(paths)
