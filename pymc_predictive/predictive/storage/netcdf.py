"""A header and its arrays as a NetCDF-4 file."""

import hashlib
import io
import json
import os
import secrets
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pymc_predictive.errors import PredictiveError
from pymc_predictive.predictive.storage import limits
from pymc_predictive.predictive.storage.document import Arrays, Json, check_shape, require

FORMAT = 1
_VERSION = "pymc_predictive_format"
_HEADER_SIZE = "The size of the header in bytes"
_ARRAY_COUNT = "The number of arrays"
# NetCDF has no booleans, so they are the file's only signed bytes.
_STORED = {"f": "<f8", "i": "<i8", "b": "i1", "u": "u1"}


def _checksum(variables: Mapping[str, np.ndarray]) -> np.ndarray:
    found = hashlib.sha256()
    for name, array in sorted(variables.items()):
        found.update(f"{name} {array.dtype.str} {list(array.shape)}\n".encode())
        found.update(array.data)
    return np.frombuffer(found.digest(), np.uint8)


def image(header: Json, arrays: Arrays) -> io.BytesIO:
    """The whole file, in memory."""
    import h5netcdf

    text = json.dumps({"variables": list(arrays.variables), **header}, separators=(",", ":"))
    variables = {"header": np.frombuffer(text.encode(), np.uint8)} | {
        name: np.ascontiguousarray(x, _STORED[x.dtype.kind]) for name, x in arrays.variables.items()
    }
    limits.within(len(text), limits.HEADER_BYTES, _HEADER_SIZE)
    limits.within(len(arrays.variables), limits.ARRAYS, _ARRAY_COUNT)
    variables["checksum"] = _checksum(variables)
    buffer = io.BytesIO()
    # From version 1.8 on, HDF5 keeps checksums of its own structures.
    with h5netcdf.File(buffer, "w", libver=("v108", "v108")) as file:
        file.attrs[_VERSION] = FORMAT
        for name, array in variables.items():
            dims = [f"axis{k}_length{n}" for k, n in enumerate(array.shape)]
            if name in arrays.by_draw:
                dims[-1] = "sample"
            for dim, n in zip(dims, array.shape, strict=True):
                if dim not in file.dimensions:
                    file.dimensions[dim] = n
            file.create_variable(name, dims, data=array)
    return buffer


def replace_file(path: str | os.PathLike[str], content: io.BytesIO) -> None:
    """Put the content at the path in one step, so that no reader ever sees a part of it."""
    target = Path(path).resolve()
    temporary = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with temporary.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            file.write(content.getbuffer())
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def parse(stream: io.BufferedIOBase) -> tuple[Json, Arrays]:
    """The header and arrays of a file. No array is read before the sizes of all are known."""
    import h5py

    size = stream.seek(0, os.SEEK_END)
    try:
        file = h5py.File(stream, "r")
    except OSError as error:
        raise PredictiveError(
            f"It is truncated, damaged or not a NetCDF-4 file ({error}). Copy or save it again."
        ) from error
    with file:
        _check_version(file.attrs)
        own = {name: _plain_dataset(file, name) for name in ("header", "checksum")}
        limits.within(own["header"].nbytes, limits.HEADER_BYTES, _HEADER_SIZE)
        require(own["checksum"].shape == (32,), "the checksum")
        text, checksum = own["header"][...], own["checksum"][...]
        header = json.loads(text.tobytes())
        names = header.pop("variables")
        limits.within(len(names), limits.ARRAYS, _ARRAY_COUNT)
        datasets = {name: _plain_dataset(file, name) for name in names}
        require(sum(x.nbytes for x in datasets.values()) <= size, "the total size of the arrays")
        variables = {name: x[...] for name, x in datasets.items()}
    if not np.array_equal(checksum, _checksum({"header": text, **variables})):
        raise PredictiveError("It is damaged: its checksum does not match. Copy or save it again.")
    for name, array in variables.items():
        variables[name] = array != 0 if array.dtype == np.int8 else array
        variables[name].flags.writeable = False
    return header, Arrays(variables)


def _check_version(attrs: Any) -> None:
    if _VERSION not in attrs:
        raise PredictiveError(
            "It is not a stored predictive. For a trace, open it with ArviZ and pass it to mixture."
        )
    stored = attrs.get_id(_VERSION)
    require(stored.dtype.kind == "i" and stored.shape in ((), (1,)), "the format version")
    version = attrs[_VERSION].item()
    if version > FORMAT:
        raise PredictiveError(
            f"It has the newer format {version}, and this version reads format {FORMAT}. Upgrade "
            "pymc-predictive."
        )
    require(version == FORMAT, "the format version")


def _plain_dataset(file: Any, name: str) -> Any:
    """A variable whose bytes all lie in this file, as they will in memory."""
    import h5py

    require(type(name) is str and name.isidentifier(), f"the variable name {name!r}")
    linked = isinstance(file.get(name, getlink=True), h5py.HardLink)
    if not linked or not isinstance(dataset := file[name], h5py.Dataset):
        raise PredictiveError(f"Its variable {name!r} is missing, or is a link.")
    check_shape(dataset.shape, f"the variable {name!r}")
    require(dataset.dtype in map(np.dtype, _STORED.values()), f"the type of {name!r}")
    layout = dataset.id.get_create_plist()
    contiguous = layout.get_layout() == h5py.h5d.CONTIGUOUS and not layout.get_external_count()
    if not contiguous or dataset.id.get_storage_size() != dataset.nbytes:
        raise PredictiveError(
            f"Its variable {name!r} is chunked, compressed, unwritten or kept in another file. Use "
            "the file as to_netcdf wrote it."
        )
    return dataset
