"""`fill` gives the user's table back as it was, apart from its gaps."""

from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from support.runs import STAGES, read_csv


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    large = np.arange(300) % 2 == 1
    a = np.round(10 + 10 * large + rng.normal(0, 0.5, 300), 2)
    return pd.DataFrame(
        {
            "a": a.astype("float32"),
            "price": [Decimal(f"{2 * value:.2f}") for value in a],
            "children": pd.array(3 * large, "Int8"),
            "size": pd.Categorical.from_codes(large * 1, ["small", "large", "huge"], ordered=True),
            "member": pd.array(large, "boolean"),
            "seen": pd.date_range("2024-03-30", periods=300, freq="h", tz="Europe/Paris"),
        },
        index=pd.Index([f"c{row}" for row in range(300)], name="customer"),
    )


def test_a_frame_keeps_its_types_its_index_and_its_order_of_categories(cli, frame):
    frame.to_parquet("train.parquet")
    cli("-d", "train.parquet", "-r", "run", "-s", "data.categorical=[size,member]", *STAGES)
    holed = frame.copy()
    holed.iloc[:2, 1:5] = None
    holed.to_parquet("holed.parquet")
    cli("-r", "run", "fill", "-i", "holed.parquet", "-o", "filled.parquet")
    filled = pd.read_parquet("filled.parquet")
    assert [abs(price) < 1 for price in filled.price[:2] - frame.price[:2]] == [True, True]
    assert filled.price[2:].equals(frame.price[2:])
    pd.testing.assert_frame_equal(filled.drop(columns="price"), frame.drop(columns="price"))


def test_known_cells_of_text_stay_as_they_were_written(cli, frame):
    frame.assign(b=2 * frame.a)[["a", "b"]].to_csv("train.csv", index=False)
    cli("-d", "train.csv", "-r", "run", *STAGES)
    Path("new.csv").write_text(
        "limit,version,t,a,b\nNone,1.10,1700000000123456789,10.0,\n100,007,1,2e1,40.00\n"
    )
    cli("-r", "run", "fill", "-i", "new.csv", "-o", "filled.csv")
    first, second = Path("filled.csv").read_text().splitlines()[1:]
    assert first.startswith("None,1.10,1700000000123456789,10.0,")
    assert float(first.split(",")[-1]) == pytest.approx(20, abs=0.3)
    assert second == "100,007,1,2e1,40.00"


def test_a_filled_cell_is_written_like_its_column_and_can_be_read_again(cli):
    lines = [f"${10 + row},5;{row},25 kg" for row in np.random.default_rng(0).permutation(60)]
    lines[:2] = ";7,25 kg", "$19,5;"
    Path("table.csv").write_text("\n".join(["price;weight", *lines]))
    cli("-d", "table.csv", "-r", "run", *STAGES, "fill", "-i", "table.csv", "-o", "filled.csv")
    filled = read_csv("filled.csv")
    assert filled["price"][0].startswith("$17,") and filled["weight"][1].endswith(" kg")
    cli("-r", "run", "fill", "-i", "filled.csv", "-o", "again.csv")
    assert Path("again.csv").read_text() == Path("filled.csv").read_text()


@pytest.mark.parametrize("output", ["filled.csv", "filled.parquet"])
def test_a_category_is_filled_where_its_whole_column_is_empty(cli, frame, output):
    frame[["a", "size"]].to_csv("train.csv", index=False)
    Path("new.csv").write_text("a,size\n10,\n20,\n")
    cli("-d", "train.csv", "-r", "run", "-s", "data.categorical=size", *STAGES)
    cli("-r", "run", "fill", "-i", "new.csv", "-o", output)
    filled = pd.read_csv(output) if output.endswith("csv") else pd.read_parquet(output)
    assert filled["size"].tolist() == ["small", "large"]
