"""Whatever is wrong with a file, the answer is a clean load or a PredictiveError."""

import copy
import io
import os
from contextlib import suppress

import h5netcdf
import h5py
import numpy as np
import pytest

import pymc_predictive as pp
from pymc_predictive.predictive.storage import limits, netcdf
from pymc_predictive.predictive.storage.document import uniform
from tests.likelihoods import catalogue
from tests.storage import cases
from tests.storage.cases import NEW, NEW_GROUPS
from tests.storage.format_1 import FOLDER

GOOD = (FOLDER / "pymc6_normal.nc").read_bytes()


def refused(path, cause):
    with pytest.raises(pp.PredictiveError, match=cause):
        pp.from_netcdf(path)


def rewritten(path, change, content=GOOD):
    """A file with a changed header, under a checksum that matches."""
    header, arrays = netcdf.parse(io.BytesIO(content))
    change(header)
    netcdf.replace_file(path, netcdf.image(header, arrays))
    return path


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.999])
def test_truncated(share, path):
    path.write_bytes(GOOD[: int(share * len(GOOD))])
    refused(path, "truncated")


def test_foreign_and_newer(path):
    with h5netcdf.File(path, "w") as file:
        file.create_group("posterior")
    refused(path, "not a stored predictive")
    path.write_bytes(GOOD)
    with h5py.File(path, "a") as file:
        file.attrs["pymc_predictive_format"] = 2
    refused(path, "newer format 2")


def test_a_flipped_bit_is_caught_or_harmless(path):
    path.write_bytes(GOOD)
    expected = pp.from_netcdf(path).mean()
    number = GOOD.index(cases.DRAWS["b"].tobytes())
    for at in [*np.random.default_rng(0).integers(len(GOOD), size=40), number]:
        path.write_bytes(GOOD[:at] + bytes([GOOD[at] ^ 4]) + GOOD[at + 1 :])
        with suppress(pp.PredictiveError):
            cases.assert_same(pp.from_netcdf(path).mean(), expected)
    refused(path, "checksum")


def in_another_file(file, other):
    layout = h5py.VirtualLayout((6,), float)
    layout[:] = h5py.VirtualSource(other, "draws_b", (6,))
    file.create_virtual_dataset("draws_b", layout)


def setting(link):
    return lambda file, other: file.__setitem__("draws_b", link(other))


def creating(shape, dtype=float, **options):
    return lambda file, other: file.create_dataset("draws_b", shape, dtype, **options)


VARIABLES = {
    "huge": (creating((2**20, 2**20)), "past the limit"),
    "unwritten": (creating((2**27,)), "unwritten"),
    "compressed": (creating((6,), data=cases.DRAWS["b"], compression="gzip"), "compressed"),
    "text": (creating((6,), h5py.string_dtype()), "type of 'draws_b'"),
    "soft link": (setting(lambda other: h5py.SoftLink("/draws_s")), "a link"),
    "external link": (setting(lambda other: h5py.ExternalLink(other, "draws_b")), "a link"),
    "external bytes": (
        lambda file, other: file.create_dataset("draws_b", (6,), float, external=[(other, 0, 48)]),
        "another file",
    ),
    "virtual": (in_another_file, "another file"),
}


@pytest.mark.parametrize("name", VARIABLES)
def test_only_plain_variables_are_read(name, path):
    create, cause = VARIABLES[name]
    other = path.with_name("other.nc")
    for file in (path, other):
        file.write_bytes(GOOD)
    with h5py.File(path, "a") as file:
        del file["draws_b"]
        create(file, str(other))
    refused(path, cause)


def number(value):
    return ["constant", [], [uniform((), value), ""]]


PROGRAMS = {
    "unknown": (lambda n: [number(1), ["eval", [n], ["1 + 1"]]], "allow-list"),
    "transient": (lambda n: [number(1), ["call", [n], ["print"]]], "allow-list"),
    "cycle": (lambda n: [["exp", [n], []]], "an input of"),
    "output argument": (lambda n: [number(1), ["exp", [n, n], []]], "'exp'"),
    "method": (lambda n: [number(1), ["random", [n], ["bytes", 0]]], "'random'"),
    "long": (lambda n: [0] * limits.NODES, "number of operations"),
    "deep": (lambda n: [number(1), *(["sin", [n + k], []] for k in range(limits.DEPTH))], "depth"),
    "rank": (lambda n: [number(1), ["shuffle", [n], [[-1] * 40]]], "rank"),
    "range": (lambda n: [number(1e12), ["arange", [n], []]], "past the limit"),
    "computed range": (
        lambda n: [number(30), ["exp", [n], []], ["zeros", [n + 1], []]],
        "past the limit",
    ),
    "outer product": (
        lambda n: [
            number(1e6),
            ["arange", [n], []],
            ["contract", [n + 1, n + 1], [[0], [1], [0, 1]]],
        ],
        "past the limit",
    ),
    "doubling": (
        lambda n: [
            number(2),
            ["arange", [n], []],
            *(["join", [k, k], [0]] for k in range(n + 1, n + 60)),
        ],
        "past the limit",
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs_off_the_list_or_past_the_limits(name, path):
    more, cause = PROGRAMS[name]

    def change(header):
        nodes = header["map"]["nodes"]
        nodes += more(len(nodes))
        header["map"]["law"]["conditions"].append([len(nodes) - 1, "a condition"])

    refused(rewritten(path, change), cause)


@pytest.mark.parametrize("data", [True, False])
def test_an_event_length_tied_to_an_equal_count_of_rows(data, path):
    model = catalogue.build("MvNormal by chol")[0]
    pp.truth({"a": 0.1, "b": 0.2, "s": 1.0}, model).to_netcdf(path, data=data)

    def change(header):
        rulers = header["map"]["law"]["rulers"]
        rulers[1] = rulers[0]

    refused(rewritten(path, change, path.read_bytes()), "malformed")


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def mutate(header, rng):
    """Change one entry, most often to something that could pass for it."""
    found = list(places(header))
    parent, key = found[rng.integers(len(found))]
    old = parent[key]
    choices = [x[k] for x, k in found if type(x[k]) is type(old)]
    if type(old) is int:
        choices = [old - 1, old + 1, *choices[:: len(choices) // 4], 2**40]
    if rng.random() < 0.15:
        choices = [None, True, -1, 0.5, "", "1e300", "nan", [], {}, [[0]]]
    if rng.random() < 0.1:
        del parent[key]
    else:
        parent[key] = copy.deepcopy(choices[rng.integers(len(choices))])


def use(loaded):
    for query in (
        lambda: loaded.logp(1.0),
        lambda: loaded.draw(2, random_seed=0),
        lambda: loaded.at(NEW).logcdf(1.0),
        lambda: loaded.at(NEW, coords=NEW_GROUPS).draw(2, random_seed=0),
        lambda: loaded.params,
    ):
        with suppress(pp.PredictiveError):
            query()


@pytest.mark.parametrize("name", ["normal", "student", "extended"])
def test_a_mutated_header_loads_cleanly_or_is_refused(name, monkeypatch):
    path, count = FOLDER / f"pymc6_{name}.nc", 80
    header, arrays = netcdf.parse(io.BytesIO(path.read_bytes()))
    rng, loads = np.random.default_rng(0), 0
    for _ in range(count):
        changed = copy.deepcopy(header)
        mutate(changed, rng)
        # Skipping the file saves time, and stands for one whose checksum was recomputed.
        monkeypatch.setattr(netcdf, "parse", lambda _, changed=changed: (changed, arrays))
        try:
            loaded = pp.from_netcdf(path)
        except pp.PredictiveError:
            continue
        loads += 1
        use(loaded)
    assert 0 < loads < count


def test_a_failed_write_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    path.write_bytes(GOOD)
    predictive = pp.from_netcdf(path).at(NEW)

    def disk_full(_):
        assert path.read_bytes() == GOOD
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        predictive.to_netcdf(path)
    assert path.read_bytes() == GOOD and list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_a_write_keeps_permissions_and_follows_links(path):
    path.write_bytes(GOOD)
    predictive, link, fresh = pp.from_netcdf(path).at(NEW), path.with_name("l"), path.with_name("f")
    predictive.to_netcdf(fresh)
    assert fresh.stat().st_mode == path.stat().st_mode
    path.chmod(0o600)
    link.symlink_to(path)
    predictive.to_netcdf(link)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600
    assert pp.from_netcdf(path).mean().size == 3
