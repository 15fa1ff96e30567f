"""Files, figures, other codes and the command line."""

import io
import os
import subprocess
import sys

import h5py
import meshio
import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure

import extremal as ex
from suite.harness import case
from suite.setups import ROD, data, text, torus, x, y


def arrays(train):
    return {"f": train.f(train.domain), **train.labels}


def write(train):
    with open("plain.h5", "w+b") as raw:
        with h5py.File(raw, "w") as file:
            file.update({name: each.numpy() for name, each in arrays(train).items()})
        raw.flush()
        os.fsync(raw.fileno())


def read():
    with h5py.File("plain.h5") as file:
        return [file[name][()] for name in file]


@case("`save` and `load`, a dataset", 30, 30_000, "functions", floor="h5py, with a sync")
def dataset(n):
    train = data(ROD, n)
    return lambda: (ex.save(train, "data.h5"), ex.load("data.h5")), lambda: (write(train), read())


@case("`generate` into a file", 30, 30_000, "functions", floor="in memory, then h5py")
def to_file(n):
    J, domain, family = ROD
    return lambda: ex.generate(J, family, domain, n=n, seed=0, path="a.h5", overwrite=True), lambda: write(data(ROD, n))


@case("`save` and `load`, a model", 3, 300, "modes", floor="`torch.save` with a sync, and a new model")
def model(modes):
    operator = ex.operators.FNO(1, 1, 1, modes=modes, width=47)

    def plain():
        with open("model.pt", "wb") as file:
            torch.save(operator.state_dict(), file)
            os.fsync(file.fileno())
        ex.operators.FNO(1, 1, 1, modes=modes, width=47).load_state_dict(torch.load("model.pt"))

    return lambda: (ex.save(operator, "model"), ex.load("model")), plain


@case("`read_array`", 30, 30_000, "functions", floor="`np.load`", agree=1e-15)
def read_array(n):
    np.savez("own.npz", u=np.random.default_rng(0).random((97, n), "float32"))
    return lambda: ex.read_array("own.npz", "u", "x, batch"), lambda: np.load("own.npz")["u"].T.astype(float, "C")


@case("`read_array`, a CSV column", 30, 1_000_000, "rows", floor="pandas' `read_csv`", agree=1e-15)
def read_table(row_count):
    pd.DataFrame(np.random.default_rng(0).random((row_count, 5)), columns=list("txuvp")).to_csv("own.csv", index=False)
    return lambda: ex.read_array("own.csv", "u"), lambda: pd.read_csv("own.csv")["u"].to_numpy(copy=True)


@case("`export_result`, `.vtu`", 400, 400_000, "points", floor="meshio, on our values")
def export_result(point_count):
    cell = torus(point_count, 2)
    motion = ex.flow(ex.problems.allen_cahn(2), cell, start=ex.parse("sin(x + y)", [x, y]), times=[0, 1e-3])
    ex.export_result(motion, "u.vtu")
    mesh = meshio.read("u.vtu")
    return lambda: ex.export_result(motion, "u.vtu"), lambda: mesh.write("plain.vtu")


@case("`plot`, a 2-D flow", 400, 40_000, "points", floor="Matplotlib's `imshow`")
def plot(points):
    cell = torus(points, 2)
    motion = ex.flow(ex.problems.allen_cahn(2), cell, start=ex.parse("sin(x + y)", [x, y]), times=0.1)

    def plain():
        figure = Figure(figsize=(21, 3.4), layout="constrained")
        for ax in figure.subplots(1, 5)[:4]:
            figure.colorbar(ax.imshow(cell.points[:, 0].view(cell.shape).numpy(), interpolation="bilinear"), ax=ax)
        figure.savefig(io.BytesIO())

    return lambda: ex.plot(motion).savefig(io.BytesIO()), plain


@case("PBE in PySCF", 1, 10, "helium atoms", floor="libxc", agree=1e-9)
def pyscf(count):
    from pyscf import dft, gto

    J, atoms = ex.problems.pbe(), gto.M(atom=[("He", (0, 0, 2 * n)) for n in range(count)], basis="6-31g", verbose=0)
    return lambda: ex.interop.use_in_pyscf(J, dft.RKS(atoms)).kernel(), lambda: dft.RKS(atoms, xc="PBE,PBE").kernel()


@case("a potential in DFTpy", 3000, 500_000, "points", floor="its own Thomas-Fermi and von Weizsaecker", agree=1e-6)
def dftpy(points):
    from dftpy.field import DirectField
    from dftpy.functional import Functional
    from dftpy.grid import DirectGrid

    grid = DirectGrid(7 * np.eye(3), torus(points, 3).shape, full=False)
    density = DirectField(grid, data=np.exp(np.cos(2 * np.pi * grid.s).sum(0) / 5) / 30)
    terms = ex.interop.dftpy_functional(ex.problems.thomas_fermi() + ex.problems.von_weizsaecker())
    return [lambda f=f: np.array(f(density).potential) for f in (terms, Functional(type="KEDF", name="TFvW"))]


@case("an exported FNO", 3, 300, "functions", floor="the FNO itself", agree=1e-4)
def exported(n):
    operator, ring, u = ex.operators.FNO(1, 1, 1).requires_grad_(False), torus(97, 1), torch.randn(n, 97, 1)
    program = ex.interop.export(operator, ring).module()
    return lambda: program(u), lambda: operator(ring, u, ring)


def python(*words):
    return subprocess.run([sys.executable, *words], check=True, capture_output=True)


def extremal(*words):
    keep = "import atexit, shutil; atexit.register(shutil.copyfile, '/proc/self/status', 'status')"
    return python("-c", f"{keep}; from extremal.cli import main; main()", *words)


WORDS = "(1 + u^2)*(2 + u'^2)^(3/2)/9 - tanh(x*u)"
COMMANDS = {
    "generate": (
        lambda n: [WORDS, "--domain", "-1:2", "--points", "97", "--family", "Chebyshev(9)", "-n", str(n), "-o", "a.h5"],
        lambda n: ex.generate(ROD[0], ROD[2], ROD[1], n=n, seed=0, path="b.h5", overwrite=True),
    ),
    "fit": (
        lambda n: ["data.h5", "-o", "fitted.safetensors", "--steps", "30"],
        lambda n: ex.fit(ex.NIF(ex.Signature()), ex.load("data.h5"), steps=30, progress=False),
    ),
    "evaluate": (lambda n: [WORDS, "data.h5"], lambda n: ex.evaluate(ROD[0], ex.load("data.h5"))),
    "minimize": (
        lambda n: [WORDS, "--domain", "0:1", "--points", str(n // 2), "--boundary", "all: 0", "-o", "u.safetensors"],
        lambda n: ex.minimize(text(WORDS), ex.Interval(0, 1, n // 2), boundary={"all": 0}),
    ),
    "info": (lambda n: ["data.h5"], lambda n: ex.load("data.h5", stream=True)),
}
STARTED = "Python with torch and SymPy, plus the call"


@case(
    "`extremal {}`", 100, 10_000, "functions or points", floor=STARTED, each={k: (k, *v) for k, v in COMMANDS.items()}
)
def command(name, words, call, n):
    ex.save(data(ROD, n), "data.h5")
    force = ["--force"] * ("-o" in words(n))
    return lambda: extremal(name, *words(n), *force), lambda: (
        python("-c", "import sympy, torch"),
        call(n),
    )


@case("`extremal derive`", 3, 30, "terms", floor="a script with `euler_equations`")
def derive(count):
    words = " + ".join(f"sin({n}*u)*p**{n % 4 + 1}" for n in range(1, count + 1))
    script = f"from sympy import *; x = Symbol('x'); u = Function('u')(x); p = u.diff(); euler_equations({words}, u)"
    return lambda: extremal("derive", words.replace("p", "u'")), lambda: python("-c", script)
