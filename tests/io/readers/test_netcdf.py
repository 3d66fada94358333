"""netCDF fields and tables as xarray writes them."""

from concurrent.futures import ThreadPoolExecutor

import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from hisosom_cli.errors import InputError
from hisosom_cli.io.readers import Roles, bands
from hisosom_cli.io.readers.typed.netcdf import variables
from support.reading import query, read

LAT, LON = [90.0, 60, 0], [10.0, 20, 30, 40]
VALUES = np.random.default_rng(0).normal(280, 5, (5, 3, 4))
DAYS = pd.date_range("2020-02-27 12:00", periods=5)
SST = xr.DataArray(VALUES, {"time": DAYS, "lat": LAT, "lon": LON}, name="sst", attrs={"units": "K"})
ROWS = VALUES.reshape(5, 12)


@pytest.fixture
def save(tmp_path):
    def save(data, name="t.nc", **options):
        data.to_netcdf(tmp_path / name, **options)
        return tmp_path / name

    return save


@pytest.mark.parametrize("version", ["NETCDF3_CLASSIC", "NETCDF3_64BIT", "NETCDF4"])
def test_a_packed_field_with_land(save, version):
    field = SST.copy()
    field[:, 0, 1] = field[2, 1, 1] = np.nan
    data = xr.Dataset({"sst": field, "bounds": (("time", "two"), np.ones((5, 2)))})
    data["land"] = field[0].isnull().drop_vars("time")
    data["lat"].attrs["bounds"] = "bounds"
    packing = {"dtype": "i2", "scale_factor": 0.01, "add_offset": 273.15, "_FillValue": -32768}
    path = save(data, format=version, encoding={"sst": packing}, unlimited_dims=["time"])
    schema, x, _, ids, _ = read(path, cells=30)
    assert schema.geo == {"lat": LAT, "lon": LON, "units": "K", "variable": "sst"}
    assert (schema.image_shape, schema.pixels) == ([3, 4], [0, *range(2, 12)])
    assert ids.tolist() == [day.isoformat() for day in DAYS]
    with netCDF4.Dataset(path) as file:
        assert_array_equal(x, file["sst"][:].filled(np.nan).reshape(5, 12)[:, schema.pixels])
    assert_array_equal(query(path, schema).x, x)


@pytest.mark.parametrize("order", [("lon", "z", "lat", "time"), ("z", "lat", "time", "lon")])
def test_dimensions_in_any_order_and_tall_chunks(save, monkeypatch, order):
    monkeypatch.setattr(bands, "BAND_BYTES", 100)
    monkeypatch.setattr(variables, "HEAD_CELLS", 0)
    chunks = [4 if name == "time" else 1 for name in order]
    path = save(
        SST.expand_dims(z=[500]).transpose(*order), encoding={"sst": {"chunksizes": chunks}}
    )
    schema, x, *_ = read(path, cells=36)
    assert schema.image_shape == [3, 4]
    assert_array_equal(x, ROWS)


@pytest.mark.parametrize(
    ("calendar", "units", "ids"),
    [
        ("360_day", "days since 2001-02-29", ["2001-02-29T00:00:00", "2001-02-30T00:00:00"]),
        ("noleap", "days since 2000-02-28", ["2000-02-28T00:00:00", "2000-03-01T00:00:00"]),
        ("standard", "months since 1960-01-01", ["0", "1"]),
    ],
)
def test_calendars(save, calendar, units, ids):
    time = ("time", np.arange(5.0), {"units": units, "calendar": calendar})
    assert read(save(SST.assign_coords(time=time)))[3][:2].tolist() == ids


def test_choosing_and_joining_variables(save):
    path = save(xr.Dataset({"u": SST, "v": -SST, "label": ("time", list("ababa"))}))
    with pytest.raises(
        InputError, match=r"several variables.*data\.key: 'u' \(time, lat, lon\), 'v'"
    ):
        read(path)
    with pytest.raises(InputError, match="no numeric variable 'w'"):
        read(path, key=("w",))
    schema, x, label, *_ = read(path, key=("v", "u"), latitude_weight=True)
    assert_array_equal(x, np.c_[-ROWS, ROWS])
    assert ("".join(label), len(schema.column_weights)) == ("ababa", 24)
    assert_array_equal(query(path, schema).x, x)


def test_latitude_weights(save):
    schema = read(save(SST.transpose("time", "lon", "lat")), latitude_weight=True)[0]
    weights = np.reshape(schema.column_weights, (3, 4))
    assert_allclose(weights[1:], [[0.5**0.5] * 4, [1] * 4])
    assert 0 < weights[0, 0] < 0.05
    with pytest.raises(InputError, match="no latitudes"):
        read(save(SST.rename(lat="y")), latitude_weight=True)


def test_a_curved_grid(save):
    lat, lon = np.add.outer([0.0, 30, 60], [0, 0, 1, 1]), np.add.outer([0.0, 0, 3], LON)
    places = {"nav_lat": (("y", "x"), lat, {"units": "degrees_north"}), "lon": (("y", "x"), lon)}
    path = save(xr.DataArray(VALUES, places | {"t": DAYS}, ("t", "y", "x"), "sst"))
    schema = read(path, latitude_weight=True)[0]
    assert (schema.geo["lat"], schema.geo["lon"]) == ([0.5, 30.5, 60.5], [11, 21, 31, 41])
    assert_allclose(np.square(schema.column_weights), np.cos(np.radians(lat.ravel())))


def test_one_day_is_one_sample(save):
    block = query(save(SST[2], "day.nc"), read(save(SST))[0])
    assert_array_equal(block.x, ROWS[2:3])
    assert block.id.tolist() == ["2020-02-29T12:00:00"]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (SST[:, ::-1], "another grid.*latitudes are 3 from 0 to 90, against 3 from 90 to 0"),
        (SST.assign_coords(lon=np.add(LON, 5)), "another grid.*longitudes"),
        (SST[..., :3], "another grid.*longitudes are 3"),
        (SST.assign_attrs(units="degC"), "is in 'degC'"),
    ],
)
def test_another_grid_or_unit_is_refused(save, other, message):
    paths = save(SST), save(other, "other.nc")
    with pytest.raises(InputError, match=rf"other\.nc .*{message}"):
        query(paths[1], read(paths[0])[0])
    with pytest.raises(InputError, match=rf"other\.nc .*{message}"):
        read(paths)


@pytest.mark.parametrize("version", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_variables_of_one_dimension_are_a_table(save, version):
    frame = pd.DataFrame({"wind": ROWS[:, 0], "n": np.int32([4, 1, 7, 1, 0])}, DAYS.rename("time"))
    data = frame.assign(label=["a", "bb", "é", "a", "a"], sky=np.int8(1)).to_xarray()
    data["sky"].attrs = {"flag_values": np.int8([0, 1]), "flag_meanings": "clear cloudy"}
    path = save(data, format=version)
    schema, x, label, ids, _ = read(path)
    assert (schema.names, label[2], ids[0]) == (["wind", "n"], "é", "2020-02-27T12:00:00")
    assert_array_equal(x, frame)
    assert read(path, Roles(label="sky"))[2][0] == "cloudy"


def test_images_of_bytes_in_a_group(save):
    images = np.uint8(np.arange(24).reshape(4, 2, 3) + 232)
    path = save(xr.DataArray(images, dims=("n", "y", "x"), name="image"), group="set")
    assert_array_equal(read(path, key=("/set/image",))[1], images.reshape(4, 6))


@pytest.mark.parametrize("version", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_cut_short(save, version):
    path = save(SST, format=version)
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(InputError, match=r"t\.nc is damaged"):
        read(path)


def test_files_can_be_read_on_several_threads(save):
    path = save(SST, encoding={"sst": {"zlib": True}})
    with ThreadPoolExecutor(4) as pool:
        for _, x, *_ in pool.map(read, [path] * 12):
            assert_array_equal(x, ROWS)
