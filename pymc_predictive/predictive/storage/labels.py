"""Pandas indexes as plain data, with their types."""

import datetime as dt
import re
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from pymc_predictive.errors import PredictiveError
from pymc_predictive.predictive.storage import limits
from pymc_predictive.predictive.storage.document import Arrays, Json, require

_DTYPE = re.compile(r"object|str|string|bool|boolean|([uU]?[iI]nt|[fF]loat)(8|16|32|64)")
_UNITS = ("s", "ms", "us", "ns")


def encode_index(index: pd.Index, arrays: Arrays, hint: str) -> Json:
    """An index as its name, its form, and that form's parts."""

    def nested(part: Any) -> Json:
        return encode_index(pd.Index(part), arrays, hint)

    def whole(numbers: Any) -> Json:
        return arrays.put(np.asarray(numbers, np.int64), hint)

    form: list[Json]
    if isinstance(index, pd.RangeIndex):
        form = ["range", index.start, index.stop, index.step]
    elif isinstance(index, pd.MultiIndex):
        form = ["multi", list(map(nested, index.levels)), list(map(whole, index.codes))]
    elif isinstance(index, pd.CategoricalIndex):
        form = ["categorical", nested(index.categories), whole(index.codes), bool(index.ordered)]
    elif isinstance(index, pd.IntervalIndex):
        form = ["interval", nested(index.left), nested(index.right), index.closed]
    elif isinstance(index, pd.DatetimeIndex):
        form = ["datetime", whole(index.asi8), index.unit, _encode_zone(index.tz)]
    elif isinstance(index, pd.TimedeltaIndex):
        form = ["timedelta", whole(index.asi8), index.unit]
    elif isinstance(index, pd.PeriodIndex):
        form = ["period", whole(index.asi8), index.freqstr]
    elif isinstance(index.dtype, np.dtype) and index.dtype.kind in "fi":
        form = ["numbers", arrays.put(index.to_numpy(), hint), str(index.dtype)]
    else:
        dtype = str(index.dtype) if _DTYPE.fullmatch(str(index.dtype)) else "object"
        form = ["labels", list(map(_encode_label, index.tolist())), dtype]
    return [_encode_label(index.name), *form]


def decode_index(record: Json, arrays: Arrays) -> pd.Index:
    """The index that `encode_index` described."""

    def nested(part: Json) -> pd.Index:
        return decode_index(part, arrays)

    def whole(reference: Json) -> np.ndarray:
        return arrays.get(reference, "int")

    match record[1:]:
        case ["range", int(start), int(stop), int(step)]:
            index = pd.RangeIndex(start, stop, step)
            limits.within(len(index), limits.STEP_ELEMENTS, "The length of a range of labels")
        case ["multi", list(levels), list(codes)]:
            parts = list(map(nested, levels))
            index = pd.MultiIndex(parts, list(map(whole, codes)), names=[x.name for x in parts])
        case ["categorical", categories, codes, bool(ordered)]:
            index = pd.Index(pd.Categorical.from_codes(whole(codes), nested(categories), ordered))
        case ["interval", left, right, str(closed)]:
            index = pd.IntervalIndex.from_arrays(nested(left), nested(right), closed)
        case ["datetime", ticks, unit, zone] if unit in _UNITS:
            index = pd.DatetimeIndex(whole(ticks).view(f"M8[{unit}]"))
            if zone is not None:
                index = index.tz_localize("UTC").tz_convert(_decode_zone(zone))
        case ["timedelta", ticks, unit] if unit in _UNITS:
            index = pd.TimedeltaIndex(whole(ticks).view(f"m8[{unit}]"))
        case ["period", ordinals, str(frequency)]:
            index = pd.PeriodIndex.from_ordinals(whole(ordinals), freq=frequency)
        case ["numbers", numbers, str(dtype)] if _DTYPE.fullmatch(dtype):
            index = pd.Index(arrays.get(numbers, "float", "int"), dtype=dtype)
        case ["labels", list(labels), str(dtype)] if _DTYPE.fullmatch(dtype):
            index = pd.Index(list(map(_decode_label, labels)), dtype=dtype, tupleize_cols=False)
        case _:
            require(False, "an index of labels")
    return index if record[0] is None else index.rename(_decode_label(record[0]))


def _encode_zone(zone: dt.tzinfo | None) -> Json:
    """A time zone as its IANA name, or as its fixed offset in seconds."""
    if zone is None:
        return None
    # ZoneInfo and pytz have different words for the name.
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return name
    if (offset := zone.utcoffset(None)) is None:
        raise PredictiveError(
            f"Labels in the time zone {zone!r} cannot be stored. Convert them to a named zone, "
            "such as 'Europe/Paris'."
        )
    return int(offset.total_seconds())


def _decode_zone(zone: Json) -> dt.tzinfo:
    return ZoneInfo(zone) if type(zone) is str else dt.timezone(dt.timedelta(seconds=zone))


def _encode_label(label: Any) -> Json:
    """None, text, a bool or an int as itself, and any other label as [tag, parts]."""
    match label:
        case np.datetime64():
            return _encode_label(pd.Timestamp(label))
        case np.timedelta64():
            return _encode_label(pd.Timedelta(label))
        case np.generic():
            return _encode_label(label.item())
        case None | str() | int():
            return label
        case _ if label is pd.NA or label is pd.NaT:
            return [str(label)]
        case float():
            return ["float", repr(label)]
        case Decimal():
            return ["decimal", str(label)]
        case bytes():
            return ["bytes", label.hex()]
        case tuple():
            return ["tuple", *map(_encode_label, label)]
        case dt.datetime():
            return ["datetime", label.isoformat(), _encode_zone(label.tzinfo)]
        case dt.date():
            return ["date", label.isoformat()]
        case dt.time():
            return ["time", label.isoformat()]
        case dt.timedelta():
            return ["timedelta", pd.Timedelta(label).value]
    raise PredictiveError(
        f"The label {label!r} is a {type(label).__name__}, which cannot be stored. Use text, "
        "numbers, dates or tuples of them as coords."
    )


def _decode_label(record: Json) -> Any:
    match record:
        case None | str() | int():
            return record
        case ["<NA>"]:
            return pd.NA
        case ["NaT"]:
            return pd.NaT
        case ["float", str(text)]:
            return float(text)
        case ["decimal", str(text)]:
            return Decimal(text)
        case ["bytes", str(text)]:
            return bytes.fromhex(text)
        case ["tuple", *parts]:
            return tuple(map(_decode_label, parts))
        case ["datetime", str(text), zone]:
            moment = pd.Timestamp(text)
            return moment if zone is None else moment.tz_convert(_decode_zone(zone))
        case ["date", str(text)]:
            return dt.date.fromisoformat(text)
        case ["time", str(text)]:
            return dt.time.fromisoformat(text)
        case ["timedelta", int(nanoseconds)]:
            return pd.Timedelta(nanoseconds)
    require(False, "a label")
