"""Cytometry files, against FlowIO."""

import gzip
import sys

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


def test_without_the_library(tmp_path, monkeypatch):
    path = save(tmp_path / "t.fcs")
    monkeypatch.setitem(sys.modules, "flowio", None)
    with pytest.raises(InputError, match=r"pip install '\.\[fcs\]' in hisosom's source folder"):
        read(path)
