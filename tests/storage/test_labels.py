"""Labels come back with their values and types."""

import datetime as dt
import io
from decimal import Decimal

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pymc_predictive as pp
from pymc_predictive.predictive.storage import netcdf
from pymc_predictive.predictive.storage.document import Arrays
from pymc_predictive.predictive.storage.labels import decode_index, encode_index

DAYS = pd.to_datetime(["2024-10-26 02:30", "2024-10-27 00:30", "2024-10-27 01:30"])
INDEXES = {
    "text": pd.Index(["é/ß", "a::b", "日本\0"], name="a/b"),
    "range": pd.RangeIndex(10, 1, -3),
    "int8": pd.Index([3, -1, 2], dtype="int8"),
    "uint64": pd.Index([2**64 - 1, 0, 1], dtype="uint64"),
    "nullable": pd.Index([1, None, 3], dtype="Int64"),
    "float32": pd.Index([0.1, np.inf, np.nan], dtype="float32"),
    "bool": pd.Index([True, False]),
    "mixed": pd.Index([1, "1", 1.5, None, True, b"\xff", Decimal("0.1"), (1, ("a",)), pd.NaT]),
    "dates": pd.Index([dt.date(2024, 2, 29), dt.date(1, 1, 1)]),
    "times": DAYS.as_unit("s").insert(1, pd.NaT),
    "zoned": DAYS.tz_localize("UTC").tz_convert("Europe/Paris"),
    "offset": DAYS.tz_localize(dt.timezone(dt.timedelta(hours=5.5))),
    "zoned among others": pd.Index([pd.Timestamp("2024-01-01", tz="Asia/Tokyo"), dt.time(9), "x"]),
    "durations": DAYS - DAYS[0],
    "months": pd.period_range("2024-01", periods=3, freq="M"),
    "categories": pd.CategoricalIndex(["lo", "hi", None], ["lo", "mid", "hi"], ordered=True),
    "bins": pd.interval_range(0.0, 1.5, 3),
    "levels": pd.MultiIndex.from_product([["a", "b"], DAYS], names=["shop", "day"]),
    "empty": pd.Index([], dtype=float),
}


def through_a_file(index):
    arrays = Arrays()
    content = netcdf.image({"index": encode_index(index, arrays, "labels")}, arrays)
    header, arrays = netcdf.parse(io.BytesIO(content.getvalue()))
    return decode_index(header["index"], arrays)


@pytest.mark.parametrize("name", INDEXES)
def test_indexes(name):
    found = through_a_file(INDEXES[name])
    pd.testing.assert_index_equal(found, INDEXES[name], exact=True)
    assert list(map(type, found)) == list(map(type, INDEXES[name]))


SCALARS = (
    st.text("a/:é日\0\ud800")
    | st.integers()
    | st.floats(allow_nan=False)
    | st.booleans()
    | st.dates()
)


@given(st.lists(SCALARS | st.tuples(SCALARS, SCALARS), max_size=5))
def test_any_labels(labels):
    index = pd.Index(labels, tupleize_cols=False)
    assert list(map(repr, through_a_file(index))) == list(map(repr, index))


def effects(labels):
    with pm.Model("shop", coords={"day/shift": labels}):
        effect = pm.Normal("σ effect", dims="day/shift")
        pm.Normal("y", effect[pm.Data("which", [0, 1])], observed=[0, 0])
        return pp.truth({"σ effect": np.arange(len(labels))})


@pytest.mark.parametrize("name", ["text", "zoned", "months", "bins", "levels"])
def test_groups_are_matched_by_their_loaded_labels(name, reload):
    labels = INDEXES[name]
    new = reload(effects(labels)).at({"which": [0, 1]}, coords={"day/shift": labels[[2, 0]]})
    np.testing.assert_array_equal(new.mean(), [2, 0])


def test_a_label_that_is_an_object_is_refused(path):
    with pytest.raises(pp.PredictiveError, match="frozenset, which cannot be stored"):
        effects([frozenset("a"), frozenset("b")]).to_netcdf(path)
