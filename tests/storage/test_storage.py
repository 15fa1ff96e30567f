"""Files give back what was saved, and bad ones are refused."""

import json
import pickle
import resource
import runpy
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
import safetensors
import safetensors.torch
import sympy as sp
import torch
from torch import nn

import extremal as ex

HERE = Path(__file__).parent
objects = SimpleNamespace(**runpy.run_path(str(HERE / "objects.py")))
LINE, POISSON, x = objects.LINE, objects.POISSON, objects.x


def small_data(n=7):
    return ex.generate(POISSON, ex.Polynomials(3), LINE, given={"s": ex.Sinusoids(2)}, n=n, seed=5)


def test_everything_gives_identical_outputs_in_a_new_process(tmp_path):
    objects.write(tmp_path)
    subprocess.run([sys.executable, HERE / "objects.py", tmp_path], check=True)


def test_files_of_version_1_open():
    """They were written once by `objects.write`, and never change."""
    objects.check(HERE / "version1", rounding=1e4)


def test_plain_h5py_reads_a_dataset(tmp_path):
    ex.save(data := small_data(), tmp_path / "data.h5")
    with h5py.File(tmp_path / "data.h5") as file:
        assert (file.attrs["functional"], file.attrs["seed"], file.attrs["version"]) == (POISSON.text, "5", 1)
        assert "Polynomials" in file.attrs["family"]
        assert list(file.attrs["given"]) == ["s"]
        np.testing.assert_allclose(file["integrand"][()] @ file["weights"][()], file["value"])
        np.testing.assert_array_equal(file["f"], data.f(LINE))
        np.testing.assert_array_equal(file["given/s"], data.given["s"](file["points"][()]))


def test_a_streamed_dataset_is_a_dataset(tmp_path):
    ex.save(data := small_data(), path := tmp_path / "data.h5")
    stored = ex.load(path, stream=True)
    ex.save(stored[[5, 1, 1]], path)  # onto its own file
    assert torch.equal(ex.load(path).derivative, data.derivative[[5, 1, 1]])
    assert torch.equal(stored.split(0.5, seed=1)[1].value, data.split(0.5, seed=1)[1].value)
    assert torch.equal(stored.f(LINE), data.f(LINE))
    batches = list(torch.utils.data.DataLoader(stored, batch_size=4))
    assert batches[1]["index"].tolist() == [4, 5, 6]
    assert ex.evaluate(POISSON, stored).worst < 1e-14
    with pytest.raises(ex.ExtremalError, match="has changed"):
        pickle.loads(pickle.dumps(stored))
    assert len(pickle.loads(pickle.dumps(ex.load(path, stream=True))).value) == 3


class Own(nn.Module):
    def __init__(self, width=3):
        super().__init__()
        self.layer = nn.Linear(3, width)

    def forward(self, inputs):
        return self.layer(inputs).tanh().sum(1)


def test_a_users_module_loads_into_an_instance(tmp_path):
    signature, path = ex.Signature(), tmp_path / "model.safetensors"
    ex.save(model := ex.NIF(signature, network=Own()), path)
    for into in (Own(), ex.NIF(signature, network=Own())):
        assert torch.equal(ex.load(path, into=into)(x, LINE), model(x, LINE))
    for into, message in [
        (None, "your own Own.*into=model"),
        (Own(4), r"network.layer.bias is \(3,\) there"),
        (ex.NIF(ex.Signature("t"), network=Own()), "another signature"),
        (ex.NIF(signature, network=Own(), scaling=False), "another scaling"),
    ]:
        with pytest.raises(ex.ExtremalError, match=message):
            ex.load(path, into=into)
    ex.save(ex.NIF(signature, activation=lambda: nn.GELU("tanh")), path)
    with pytest.raises(ex.ExtremalError, match="your own GELU"):
        ex.load(path)
    solution = ex.minimize(POISSON, LINE, given={"s": 1}, boundary={"all": 0}, trial=nn.Linear(1, 1))
    ex.save(solution, path)
    assert torch.equal(ex.load(path, into=nn.Linear(1, 1))(LINE), solution(LINE))


def test_an_operator_is_saved_as_it_is_now(tmp_path):
    hidden = [3]
    model = ex.operators.GNO(1, 1, 1, radius=0.2, hidden=hidden)
    hidden[0], model.radius = 5, 0.4
    ex.save(model, tmp_path / "model")
    assert torch.equal(*(objects.outputs(each)[0] for each in (model, ex.load(tmp_path / "model"))))


def test_loading_leaves_the_random_state_alone(tmp_path):
    ex.save(ex.NIF(ex.Signature()), tmp_path / "model")
    before = torch.get_rng_state()
    ex.load(tmp_path / "model")
    assert torch.equal(before, torch.get_rng_state())


def with_header(obj, old, new):
    def write(path):
        ex.save(obj(), path)
        with safetensors.safe_open(path, "pt") as file:
            header = json.loads(json.dumps(file.metadata()).replace('\\"', "`").replace(old, new).replace("`", '\\"'))
        path.write_bytes(safetensors.torch.save(safetensors.torch.load(path.read_bytes()), header))

    return write


def cut(obj):
    def write(path):
        ex.save(obj(), path)
        path.write_bytes(path.read_bytes()[:-100])

    return write


def changed(change):
    def write(path):
        ex.save(small_data(), path)
        with h5py.File(path, "r+") as file:
            change(file)

    return write


def nif():
    return ex.NIF(ex.Signature())


def fno():
    return ex.operators.FNO(1, 1, 1, modes=2, width=2, depth=1)


BAD = {
    "missing": (lambda path: None, "No such file"),
    "folder": (lambda path: path.mkdir(), "directory"),
    "empty": (lambda path: path.touch(), "neither HDF5 nor safetensors"),
    "pickle": (lambda path: torch.save(nif(), path), "neither HDF5 nor safetensors"),
    "foreign tensors": (
        lambda path: safetensors.torch.save_file({"a": torch.ones(1)}, path),
        "not written by extremal",
    ),
    "foreign table": (lambda path: h5py.File(path, "w").close(), "read_array"),
    "cut model": (cut(nif), "cut short"),
    "cut dataset": (cut(small_data), "cut short"),
    "huge header": (lambda path: path.write_bytes((2**60).to_bytes(8, "little") + b"{}"), "damaged"),
    "newer model": (with_header(nif, '"version": "1"', '"version": "2"'), "version 2.*Upgrade"),
    "newer dataset": (changed(lambda file: file.attrs.update(version=2)), "version 2"),
    "unknown class": (with_header(nif, "`MLP`", "`os.system`"), "unknown class 'os.system'"),
    "code": (with_header(lambda: POISSON, "-s*u", "__import__(1)"), "Unknown function __import__"),
    "wide": (with_header(nif, "[16, 16]", "[1000000, 1000000]"), "absurd size"),
    "wider": (with_header(nif, "[16, 16]", f"[{10**30}]"), "absurd size"),
    "deep": (with_header(fno, "`depth`: 1", "`depth`: 9000000"), "absurd size"),
    "high order": (with_header(nif, "`order`: 1", "`order`: 9000000"), "Lower the order"),
    "hollow array": (
        changed(lambda file: file.create_dataset("more", (10**7, 10**7), "f8", chunks=(1, 9))),
        "absurd size",
    ),
    "edited": (changed(lambda file: file["f"].write_direct(2 * file["f"][()])), "f has been edited"),
    "miscounted": (changed(lambda file: file.attrs.update(count=10**12)), "number of functions"),
}


@pytest.mark.parametrize(("write", "message"), BAD.values(), ids=BAD)
def test_a_bad_file_is_named_with_the_cause(write, message, tmp_path):
    write(path := tmp_path / "bad.file")
    with pytest.raises(ex.ExtremalError, match=f"Cannot read .*bad.file: .*{message}"):
        ex.load(path)


@pytest.mark.parametrize("build", [lambda: ex.NIF(ex.Signature(), hidden=(99, 99)), lambda: small_data(200)])
@pytest.mark.parametrize("room", [100, 30_000])
def test_a_full_disk_leaves_the_old_file(build, room, tmp_path):
    (path := tmp_path / "file").write_text("old")
    obj, limits, handler = (
        build(),
        resource.getrlimit(resource.RLIMIT_FSIZE),
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN),
    )
    with pytest.raises(ex.ExtremalError, match=r"Cannot write .*file: .*too large"):  # noqa: PT012
        try:
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
            ex.save(obj, path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
            signal.signal(signal.SIGXFSZ, handler)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("obj", "message"),
    [
        (object(), "no stored form"),
        ([small_data()], "Save each on its own"),
        (ex.SymbolicFunctional(objects.u * sp.Sum(x**objects.k, (objects.k, 0, 2)), objects.u), "no text form"),
    ],
    ids=["object", "list", "sum"],
)
def test_what_would_not_load_is_not_saved(obj, message, tmp_path):
    with pytest.raises(ex.ExtremalError, match=message):
        ex.save(obj, tmp_path / "file")
    assert not list(tmp_path.iterdir())
