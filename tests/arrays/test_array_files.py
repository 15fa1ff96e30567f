"""Users' arrays read alike from every format and layout."""

import subprocess
import sys

import h5py
import netCDF4
import numpy as np
import pytest
from scipy import sparse
from scipy.io import savemat
from scipy.io.matlab import MatlabObject

import extremal as ex

VALUES = np.arange(30).reshape(5, 3, 2)  # batch, x, y


def write_hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


def write_matlab_73(path, variables):
    """As MATLAB's manual describes version 7.3: a text header, two axes at least, and all in reverse."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            write_matlab_item(file, name, value)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def write_matlab_item(group, name, value):
    attributes = {"MATLAB_class": np.bytes_("double")}
    if isinstance(value, dict):
        attributes["MATLAB_class"] = np.bytes_("struct")
        for key, member in value.items():
            write_matlab_item(group.require_group(name), key, member)
    elif sparse.issparse(value):
        attributes["MATLAB_sparse"] = np.uint64(value.shape[0])
        group.create_group(name).update(data=value.data, ir=np.uint64(value.indices), jc=np.uint64(value.indptr))
    elif isinstance(value, MatlabObject | str):
        attributes["MATLAB_class"] = np.bytes_("char" if isinstance(value, str) else "table")
        group[name] = np.uint32([[3707764736, 2, 1, 1]])
    elif not value.size:
        attributes["MATLAB_empty"] = np.uint8(1)
        group[name] = np.uint64(value.shape)
    elif value.dtype == object:
        attributes["MATLAB_class"] = np.bytes_("cell")
        targets = group.file.require_group("#refs#")
        references = [write_matlab_item(targets, str(len(targets)), element).ref for element in value.T.flat]
        group[name] = np.array(references, h5py.ref_dtype).reshape(value.T.shape)
    else:
        array = np.atleast_2d(value).T.copy()
        group[name] = array.view([("real", "f8"), ("imag", "f8")]) if array.dtype == complex else array
    group[name].attrs.update(attributes)
    return group[name]


WRITERS = {
    "a.npz": lambda path, arrays: np.savez_compressed(path, **arrays),
    "old.mat": savemat,
    "new.mat": write_matlab_73,
    "a.h5": write_hdf5,
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("dtype", ["i2", ">f4", "f8"])
def test_every_layout(name, dtype, tmp_path):
    line, values = np.arange(3, dtype=dtype), VALUES.astype(dtype)
    arrays = {"plain": values, "turned": np.asfortranarray(values.transpose(2, 0, 1)), "one": values[..., 0]}
    arrays |= {"row": line[None], "column": line[:, None], "vector": line, "wave": line * (1 + 2j) + np.float64(0)}
    WRITERS[name](path := tmp_path / name, arrays)
    for key, axes, expected in [
        ("plain", "batch, x, y", VALUES),
        ("turned", "y batch x", VALUES),
        ("one", ["batch", "x", "fields"], VALUES[..., :1]),
        *((key, axes, np.arange(3)) for key in ("row", "column", "vector", "wave.real") for axes in (None, "x")),
        ("wave.imag", None, 2 * np.arange(3)),
    ]:
        np.testing.assert_array_equal(ex.read_array(path, key, axes), expected.astype(float), strict=True)
    for key, axes, message in [
        ("Plain", None, "no array 'Plain'. It holds .*turned"),
        ("plain", "batch, x", r"shape \(5, 3, 2\)"),
        ("plain", "a, b, c", "names among"),
        ("wave", None, "wave.real and wave.imag"),
    ]:
        with pytest.raises(ex.ExtremalError, match=f"{name}: .*{message}"):
            ex.read_array(path, key, axes)
    path.write_bytes(path.read_bytes()[:-203])
    with pytest.raises(ex.ExtremalError, match=f"{name}: It is damaged"):
        ex.read_array(path, "plain")


def test_structs_and_what_is_not_numbers(tmp_path):
    savemat(tmp_path / "a.mat", {"run": {"u": VALUES, "name": "first"}})
    np.testing.assert_array_equal(ex.read_array(tmp_path / "a.mat", "run/u"), VALUES)
    np.savez(tmp_path / "a.npz", pickled=np.array([{}]))
    for file, name in (("a.mat", "run/name"), ("a.npz", "pickled")):
        with pytest.raises(ex.ExtremalError, match="not an array of numbers"):
            ex.read_array(tmp_path / file, name)


@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
def test_npy_and_single_arrays_need_no_name(tmp_path):
    np.save(tmp_path / "u.npy", VALUES)
    np.savez(tmp_path / "one.npz", VALUES, note="text")
    np.save(tmp_path / "records.npy", np.array([(1, 2.5), (3, 4.5)], [("θ", "i4"), ("v", "f4")]))
    for file, name in [("u.npy", None), ("u.npy", "u"), ("one.npz", None)]:
        np.testing.assert_array_equal(ex.read_array(tmp_path / file, name), VALUES.astype(float), strict=True)
    assert ex.read_array(tmp_path / "records.npy", "v").tolist() == [2.5, 4.5]
    with pytest.raises(ex.ExtremalError, match=r"2 arrays of numbers, so pass a name\. It holds θ, v"):
        ex.read_array(tmp_path / "records.npy")
    with pytest.raises(ex.ExtremalError, match="no array 'x'"):
        ex.read_array(tmp_path / "u.npy", "x")


@pytest.mark.parametrize("special", [np.nan, np.inf])
def test_non_finite_value_does_not_hide_an_imaginary_part(special, tmp_path):
    np.savez(tmp_path / "a.npz", u=[special, 1 + 5j], v=[special, 1 + 1e-16j])
    np.testing.assert_array_equal(ex.read_array(tmp_path / "a.npz", "v"), [special, 1])
    with pytest.raises(ex.ExtremalError, match="u is complex"):
        ex.read_array(tmp_path / "a.npz", "u")


@pytest.mark.parametrize("write", [savemat, write_matlab_73], ids=["v5", "v7.3"])
def test_matlab_cells_sparse_matrices_and_metadata(write, tmp_path):
    cells = np.empty((2, 2), object)
    cells[0, 0], cells[1, 0], cells[0, 1], cells[1, 1] = VALUES * 1.0, np.ones(2), np.arange(3.0), {"u": np.ones(1)}
    variables = {"cells": cells, "empty": np.zeros((0, 3)), "text": "abc"}
    variables |= {"A": sparse.csc_array([[0, 0, 9.0], [4, 0, 0]]), "huge": sparse.csc_array((10**9, 10**4))}
    variables["object"] = MatlabObject(np.array([(1.0,)], [("id", object)]), "table")
    write(path := tmp_path / "a.mat", variables)
    for name in ("cells/2", "cells[2]", "cells[0, 1]", "cells{3}", "cells{1,2}"):
        assert ex.read_array(path, name).tolist() == [0, 1, 2]
    np.testing.assert_array_equal(ex.read_array(path, "cells/0"), VALUES)
    assert ex.read_array(path, "cells{2,2}/u").tolist() == [1]
    assert ex.read_array(path, "A").tolist() == [[0, 0, 9], [4, 0, 0]]
    assert ex.read_array(path, "empty").shape == (0, 3)
    for name, message in {
        "cells": "cell array. It holds cells/0, cells/1, cells/2, cells/3/u",
        "cells{0}": "no array",
        "cells[2, 0]": "no array",
        "A/jc": "no array",
        "#refs#/0": "no array",
        "text": "it is text",
        "object": "it is a MATLAB",
        "huge": "80 TB, which exceeds the memory limit",
    }.items():
        with pytest.raises(ex.ExtremalError, match=message):
            ex.read_array(path, name)


@pytest.mark.parametrize("file_format", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_DATA", "NETCDF4"])
@pytest.mark.parametrize("name", ["a.nc", "a.h5"])
def test_netcdf_values_are_decoded(file_format, name, tmp_path):
    with netCDF4.Dataset(path := tmp_path / name, "w", format=file_format) as dataset:
        dataset.createDimension("x", 4)
        dataset.createVariable("unwritten", "f8", ["x"])[0] = 2
        packed = dataset.createVariable("u", "i2", ["x"], fill_value=-1)
        packed[:] = [5000, -1, 7, 6000]
        packed.setncatts({"scale_factor": 1e-4, "add_offset": 1.0, "missing_value": np.int16(7)})
    np.testing.assert_allclose(ex.read_array(path, "u"), [1.5, np.nan, np.nan, 1.6], rtol=1e-15)
    np.testing.assert_array_equal(ex.read_array(path, "unwritten"), [2, np.nan, np.nan, np.nan])
    with pytest.raises(ex.ExtremalError, match="no array 'x'"):
        ex.read_array(path, "x")
    path.write_bytes(path.read_bytes()[:-4])
    with pytest.raises(ex.ExtremalError, match="damaged"):
        ex.read_array(path, "u")


def test_packed_dataset_of_a_plain_hdf5_file_is_decoded(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("run/u", data=np.int16([10, 20])).attrs["scale_factor"] = 0.5
        file.create_dataset("v", data=np.float16([1, 9, 2])).attrs.update(add_offset=1.0, valid_range=[0, 5])
        file["broken"] = h5py.SoftLink("/nothing")
    assert ex.read_array(tmp_path / "a.h5", "run/u").tolist() == [5, 10]
    np.testing.assert_array_equal(ex.read_array(tmp_path / "a.h5", "v"), [2, np.nan, 3])


def test_hdf5_links_and_virtual_datasets(tmp_path):
    write_hdf5(tmp_path / "source.h5", {"u": np.arange(3.0)})
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["run/x"] = np.arange(3.0)
        file.update({"hard": file["run/x"], "soft": h5py.SoftLink("/run"), "run/cycle": file["run"]})
        file.update({"external": h5py.ExternalLink("source.h5", "u"), "broken": h5py.SoftLink("/nothing")})
        for name, source in {"virtual": ("source.h5", "u"), "no_file": ("b.h5", "u"), "no_data": (".", "v")}.items():
            layout = h5py.VirtualLayout((3,), "f8")
            layout[:] = h5py.VirtualSource(*source, (3,))
            file.create_virtual_dataset(name, layout)
    for name in ("/run/x", "hard", "soft/x", "run/cycle/x", "external", "virtual"):
        assert ex.read_array(path, name).tolist() == [0, 1, 2]
    for name, message in {
        "broken": "missing",
        "no_file": "b.h5:u is missing",
        "no_data": "missing",
        "y": "hard",
    }.items():
        with pytest.raises(ex.ExtremalError, match=message):
            ex.read_array(path, name)


@pytest.mark.parametrize("options", [{}, {"mode": "r+"}, {"locking": False}, {"locking": True}], ids=str)
def test_file_is_read_while_h5py_has_it_open(options, tmp_path):
    J = ex.SymbolicFunctional.from_text("u^2")
    data = ex.generate(J, ex.Chebyshev(3), ex.Interval(0, 1, 8), n=4, seed=0, path=(path := tmp_path / "data.h5"))
    with h5py.File(path, **options) as file:
        assert ex.load(path).value.equal(data.value)
        assert ex.read_array(path, "value").tolist() == data.value.tolist()
        assert file["value"].shape == (4,)
    streamed = ex.load(path, stream=True)
    with h5py.File(path) as file:
        assert file["value"][()].tolist() == streamed.value.tolist()


def test_file_is_read_while_another_process_locks_it(tmp_path):
    write_hdf5(path := tmp_path / "a.h5", {"u": np.arange(3.0)})
    code = "import h5py, sys; file = h5py.File(sys.argv[1], 'r+'); print(flush=True); sys.stdin.read()"
    with subprocess.Popen([sys.executable, "-c", code, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        assert ex.read_array(path, "u").tolist() == [0, 1, 2]
