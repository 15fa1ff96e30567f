"""A run that is stopped, split up or streamed gives what the plain one does."""

import importlib
import subprocess
import sys
from pathlib import Path

import pytest
import sympy as sp
import torch

import extremal as ex
from extremal.data import samples
from extremal.files.tables import Table
from extremal.training import streaming

x = sp.Symbol("x")
u, s = sp.Function("u")(x), sp.Function("s")(x)
J = ex.SymbolicFunctional(sp.sqrt(1 + u.diff(x) ** 2) + u**2.3 - s * u, u, given=s)
LONG, SHORT = ex.Interval(0, 1, 9001, rule="uniform"), ex.Interval(0, 1, 17)


def generate(domain=LONG, **options):
    family = ex.Chebyshev(5).positive().normalized(1, power=3)
    return ex.generate(J, family, domain, given={s: ex.Sinusoids(2)}, **{"n": 30, "seed": 1} | options)


def same(first, second):
    pairs = [(first.f(LONG), second.f(LONG)), *zip(first.labels.values(), second.labels.values(), strict=True)]
    return all(torch.equal(*pair) for pair in pairs)


def test_neither_chunks_nor_workers_change_a_bit(tmp_path):
    plain = generate()
    assert same(plain, generate(workers=3))
    for number, options in enumerate([{"chunk": 1, "workers": 1}, {"chunk": 20, "workers": 2}]):
        assert same(plain, generate(path=tmp_path / str(number), **options))
    assert torch.get_num_threads() == 1
    assert len(generate(n=1, path=tmp_path / "one")) == 1


@pytest.mark.parametrize("writes", range(0, 14, 3))
def test_generate_resumes_after_any_write(writes, tmp_path, monkeypatch):
    original, left = Table.write, iter(range(writes))

    def write(*args, **options):
        if next(left, None) is None:
            raise KeyboardInterrupt
        original(*args, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Table, "write", write)
        generate(path=tmp_path / "data.h5", chunk=1)
    assert not (tmp_path / "data.h5").exists()
    if writes:
        with pytest.raises(ex.ExtremalError, match="not finished"):
            ex.load(tmp_path / "data.h5.partial")
    assert same(generate(), generate(path=tmp_path / "data.h5"))
    assert [path.name for path in tmp_path.iterdir()] == ["data.h5"]


def test_generate_keeps_other_data(tmp_path, monkeypatch):
    first = generate(SHORT, path=(path := tmp_path / "data.h5"))
    stamp = path.stat().st_mtime_ns
    assert torch.equal(generate(SHORT, path=path).value, first.value)
    for other in ({"seed": 2}, {"n": 31}, {"domain": ex.Interval(0, 2, 17)}):
        with pytest.raises(ex.ExtremalError, match="other data"):
            generate(**{"domain": SHORT} | other, path=path)
    assert path.stat().st_mtime_ns == stamp
    assert len(generate(SHORT, n=31, path=path, overwrite=True)) == 31


def test_generate_tells_functionals_apart_that_agree_on_the_first_functions(tmp_path):
    rare = ex.SymbolicFunctional.from_text("u'^2 + k*max(u - 1, 0)^3", params={"k": 1})
    options = {"n": 50, "seed": 0, "path": tmp_path / "data.h5"}
    assert ex.generate(rare, ex.Chebyshev(5), SHORT, **options).origin["params"] == "k = 1.0"
    rare.params["k"] = 1000
    with pytest.raises(ex.ExtremalError, match="other data"):
        ex.generate(rare, ex.Chebyshev(5), SHORT, **options)


@pytest.fixture
def small_windows(monkeypatch):
    for module in (samples, streaming):
        monkeypatch.setattr(module, "WINDOW_NUMBERS", 400)


def pairs():
    inputs = torch.randn(200, 17, generator=torch.Generator().manual_seed(0))
    return ex.OperatorDataset(SHORT, inputs, SHORT, (3 * inputs).sin().cumsum(1))


def dropping():
    branch = torch.nn.Sequential(torch.nn.Linear(17, 8), torch.nn.Dropout(0.2))
    return ex.operators.DeepONet(1, 1, 1, sensors=SHORT, basis=4, branch=branch)


def nif():
    return ex.NIF(J.signature, hidden=(4,))


FITS = {
    "gauss-newton": (nif, lambda: generate(SHORT), {"steps": 40}),
    "adam": (nif, lambda: generate(SHORT), {"method": ex.Adam(batch=100), "steps": 450}),
    "lbfgs": (nif, lambda: generate(SHORT), {"method": "lbfgs", "steps": 130}),
    "windows": (nif, lambda: generate(SHORT, n=100), {"method": ex.Adam(batch=30), "steps": 450}),
    "physics": (
        dropping,
        lambda: ex.Physics(ex.problems.poisson(), SHORT, given={s: ex.Polynomials(2)}, boundary={"all": 0}, n=9),
        {"method": "adam", "steps": 401},
    ),
    "chain": (dropping, pairs, {"steps": 450}),
}


@pytest.mark.parametrize("name", FITS)
def test_a_fit_resumes_from_each_checkpoint(name, tmp_path, small_windows):
    (build, make, options), path, states = FITS[name], tmp_path / "state", []
    data, options = make(), options | {"checkpoint": path, "checkpoint_every": 0}
    report = ex.fit(
        model := build(), data, callback=lambda _: path.exists() and states.append(path.read_bytes()), **options
    )
    assert len(set(states)) >= 3
    for state in (*list(dict.fromkeys(states))[1::2], path.read_bytes()):
        path.write_bytes(state)
        again = ex.fit(resumed := build(), data, **options)
        assert [(r.step, r.loss) for r in again.history] == [(r.step, r.loss) for r in report.history]
        assert (again.method, again.reason) == (report.method, report.reason)
        torch.testing.assert_close(resumed.state_dict(), model.state_dict(), rtol=0, atol=0, equal_nan=True)


def test_a_checkpoint_serves_only_its_own_fit(tmp_path):
    data, path = generate(SHORT), tmp_path / "state"
    ex.fit(nif(), data, steps=13, checkpoint=path)
    assert ex.fit(nif(), data, steps=25, checkpoint=path).history[-1].step == 25
    for model, other, options, word in [
        (ex.NIF(J.signature), data, {}, "model"),
        (nif(), generate(SHORT, seed=2), {}, "dataset"),
        (ex.NIF(J.signature, hidden=(4,), activation=torch.nn.Tanh), data, {}, "model"),
        (nif(), ex.Dataset(data.f, SHORT, given=data.given, **{k: -v for k, v in data.labels.items()}), {}, "dataset"),
        (nif(), data, {"method": "adam"}, "method"),
    ]:
        with pytest.raises(ex.ExtremalError, match=f"another {word}"):
            ex.fit(model, other, checkpoint=path, **options)
        assert not model.fitted
    ex.save(nif(), path)
    with pytest.raises(ex.ExtremalError, match="not a checkpoint"):
        ex.fit(nif(), data, checkpoint=path)


def test_streamed_training_sees_all_the_data(tmp_path, small_windows, monkeypatch):
    ex.save(data := generate(SHORT, n=100), tmp_path / "data.h5")
    stored, model, read = ex.load(tmp_path / "data.h5", stream=True), nif(), []
    original = Table.read
    monkeypatch.setattr(Table, "read", lambda *args: read.append(args[2:]) or original(*args))
    ex.fit(model, stored, steps=0)
    low, high = data.f(SHORT, 1).aminmax()
    assert model.experience.overall[2].tolist() == pytest.approx([low.item(), high.item()])
    read.clear()
    monkeypatch.setattr(importlib.import_module("extremal.training.fit"), "stand_in", lambda _, data: data[:20].read())
    ex.fit(model, stored, method=ex.Adam(batch=30), steps=70)
    rows = [rows.tolist() for (rows,) in filter(None, read) if rows is not None]
    assert max(map(len, rows)) < 30
    assert {row for each in rows for row in each} == set(range(100))
    assert ex.evaluate(model, stored).known == pytest.approx(ex.evaluate(model, data).known)

    ex.save(pairs(), tmp_path / "pairs.h5")
    stored, operator = ex.load(tmp_path / "pairs.h5", stream=True), dropping()
    ex.fit(operator, stored, method="adam", steps=10)
    assert ex.evaluate(operator, stored).output == pytest.approx(ex.evaluate(operator, pairs()).output)


def test_two_processes_do_what_one_does(tmp_path):
    script = str(Path(__file__).with_name("team.py"))
    launcher = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
    ]
    for name, command in (("one", []), ("two", [*launcher, "--local-addr=127.0.0.1"])):
        (tmp_path / name).mkdir()
        subprocess.run([sys.executable, *command, script], cwd=tmp_path / name, check=True, timeout=120)
    one, *two = (torch.load(tmp_path / name) for name in ("one/0.pt", "two/0.pt", "two/1.pt"))
    torch.testing.assert_close(two[0]["exact"], one["exact"], rtol=0, atol=0)
    torch.testing.assert_close(two[0]["close"], one["close"], rtol=1e-6, atol=1e-9)
    torch.testing.assert_close(two[1]["close"], two[0]["close"], rtol=0, atol=0)
    assert [each["share"] for each in (one, *two)] == [511, 256, 256]
