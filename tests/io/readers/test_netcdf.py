"""netCDF fields and tables as xarray writes them."""

import fcntl
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from hisosom_cli.errors import InputError, TryAgainError
from hisosom_cli.io.readers import Roles, bands, netcdf, plan_training
from support.reading import query, read, source_of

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
    monkeypatch.setattr(netcdf, "HEAD_CELLS", 0)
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
    schema = read(path)[0]
    assert (schema.geo["lat"], schema.geo["lon"]) == ([0.5, 30.5, 60.5], [11, 21, 31, 41])
    with pytest.raises(InputError, match="no cell areas"):
        read(path, latitude_weight=True)


def test_one_day_is_one_sample(save):
    block = query(save(SST[2], "day.nc"), read(save(SST))[0])
    assert_array_equal(block.x, ROWS[2:3])
    assert block.id.tolist() == ["2020-02-29T12:00:00"]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (SST[:, ::-1], "latitudes: 3 from 0 to 90, against 3 from 90 to 0"),
        (SST.assign_coords(lon=np.add(LON, 5)), "longitudes"),
        (SST[..., :3], "longitudes: 3"),
        (SST.assign_attrs(units="degC"), "unit: 'degC', against 'K'"),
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


PROFILE = xr.DataArray(VALUES[:, 0], {"time": DAYS, "depth": [0.0, 10, 20, 50]}, name="t")
LAYERS = xr.concat([SST, -SST], pd.Index(["u", "v"], name="part"))
NAMED = SST.assign_attrs(standard_name="eastward_wind")


@pytest.mark.parametrize(
    ("one", "other", "message"),
    [
        (SST.expand_dims(level=[500]), SST.expand_dims(level=[850]), "level: 850, against 500"),
        (SST.expand_dims(level=[500]), SST.assign_coords(plev=850), "level: 850, against 500"),
        (LAYERS, LAYERS[::-1], "v, u, against u, v"),
        (NAMED, SST.assign_attrs(standard_name="northward_wind").rename("v"), "quantity"),
        (SST, SST.rename("t2m"), "holds 't2m', but the training data held 'sst'"),
        (PROFILE, PROFILE[:, ::-1], "4 from 50 to 0"),
        (PROFILE.assign_attrs(units="K"), PROFILE.assign_attrs(units="degC"), "unit"),
        (SST[:, 0, 0], SST[:, 0, 0].assign_attrs(units="degC"), "unit of 'sst'"),
    ],
)
def test_other_levels_and_quantities_are_refused_alike_everywhere(save, one, other, message):
    paths = save(one), save(other, "other.nc")
    schema = read(paths[0])[0]
    for attempt in (
        lambda: read(paths),
        lambda: query(paths[1], schema),
        lambda: plan_training(source_of(paths[1]), Roles(), like=schema),
    ):
        with pytest.raises(InputError, match=rf"other\.nc .*{message}"):
            attempt()


@pytest.mark.parametrize(
    ("one", "other", "key"),
    [
        (SST.expand_dims(level=[850]), SST.assign_coords(plev=850), ()),
        (SST.assign_coords(number=1), SST.assign_coords(number=2), ()),
        (SST.assign_attrs(units="m s**-1"), SST.assign_attrs(units="m s-1"), ()),
        (NAMED, NAMED.rename("ua"), ()),
        (SST, SST.rename("tos"), ("tos",)),
    ],
)
def test_the_same_field_in_other_words(save, one, other, key):
    schema = read(save(one))[0]
    for stored in (schema, replace(schema, axes={})) if key else (schema,):  # as older models are
        assert_array_equal(query(save(other, "other.nc"), stored, key=key).x, ROWS)


def test_the_levels_of_a_second_variable_count_too(save):
    paths = tuple(
        save(xr.Dataset({"p": SST, "t": SST.expand_dims(lev=levels, axis=1)}), f"{levels[0]}.nc")
        for levels in ([500, 850], [850, 200])
    )
    with pytest.raises(InputError, match="of variable 2"):
        read(paths, key=("p", "t"))


def test_a_scalar_time_makes_one_sample(save):
    field = SST.expand_dims(level=[850, 500], axis=1)
    scalars, slices = (
        read(tuple(save(field[index], f"{kind}{n}.nc") for n, index in enumerate(indices)))
        for kind, indices in (("scalar", [0, 1]), ("slice", [slice(0, 1), slice(1, 2)]))
    )
    assert scalars[1].shape == (2, 24)
    assert_array_equal(scalars[1], slices[1])
    assert scalars[3].tolist() == slices[3].tolist()


def test_areas_come_from_the_file_or_the_rotated_grid(save):
    lat = (("y", "x"), np.add.outer([50.0, 70, 89], [0, 0, 1, 1]), {"units": "degrees_north"})
    field = xr.DataArray(VALUES, {"lat": lat, "time": DAYS}, ("time", "y", "x"), "p")
    area = xr.DataArray(np.full((4, 3), 9.0) * [1, 1, 4], dims=("x", "y"))
    path = save(xr.Dataset({"p": field.assign_attrs(cell_measures="area: a"), "a": area}))
    assert read(path, latitude_weight=True)[0].column_weights == [0.5] * 8 + [1] * 4
    rotated = field.assign_coords(y=("y", [-60.0, 0, 60], {"standard_name": "grid_latitude"}))
    weights = read(save(rotated), latitude_weight=True)[0].column_weights
    assert_allclose(np.square(weights), np.repeat([0.5, 1, 0.5], 4))


def test_versions_of_an_experiment_are_merged(save):
    early = SST.time < DAYS[3]
    mixed = xr.concat([SST.where(early), SST.where(~early)], pd.Index([1, 5], name="expver"))
    assert_array_equal(read(save(mixed.transpose("time", ...)))[1], ROWS)


def test_a_packed_byte_of_255_is_a_value(tmp_path):
    with netCDF4.Dataset(tmp_path / "t.nc", "w") as file:
        file.createDimension("time", 2), file.createDimension("x", 1)
        cloud = file.createVariable("tcc", "u1", ("time", "x"))
        cloud[:] = [[255], [0]]
        cloud.scale_factor = 1 / 255
    assert_allclose(read(tmp_path / "t.nc")[1], [[1], [0]])


@pytest.mark.parametrize("stamps", [[31.0, 59], [0.0, 31], [15.0, 45]])
def test_a_mean_belongs_to_the_month_of_its_bounds(save, stamps):
    time = ("time", stamps, {"units": "days since 2001-01-01", "bounds": "edges"})
    data = SST[:2].assign_coords(time=time).to_dataset()
    data["edges"] = ("time", "two"), [[0.0, 31], [31, 59]]
    assert [id_[:7] for id_ in read(save(data))[3]] == ["2001-01", "2001-02"]


def test_a_file_that_is_being_written_is_to_be_tried_again(save):
    path = save(SST)
    with path.open("rb") as writer:
        fcntl.flock(writer, fcntl.LOCK_EX)  # as the library does
        with pytest.raises(TryAgainError, match="being written"):
            read(path)
