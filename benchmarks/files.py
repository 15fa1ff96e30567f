"""Kills, a dataset larger than memory, two processes, and other codes. Name some parts to run those alone."""

import io
import multiprocessing
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import numpy as np
import sympy as sp
import torch

import extremal as ex

KILLS = 50
J = ex.SymbolicFunctional.from_text("sqrt(1 + u'^2) + cos(u)")


def generate(n, path=None, **options):
    return ex.generate(J, ex.Chebyshev(10), ex.Interval(0, 1), n=n, seed=0, path=path, progress=False, **options)


def saving():
    torch.manual_seed(0)
    model, data = ex.NIF(J.signature, hidden=(512, 512)), generate(300)
    for _ in range(20):
        ex.save(model, "model")
        ex.save(data, "saved.h5")


def generating():
    generate(6000, "data.h5", chunk=512)


def fitting():
    torch.manual_seed(0)
    model, data = ex.NIF(J.signature, hidden=(8, 8)), generate(50)
    for name, options in {"adam": {"method": "adam", "steps": 600}, "newton": {"steps": 60}}.items():
        ex.fit(model, data, checkpoint=name, checkpoint_every=0, progress=False, **options)
    ex.save(model, "model")


def finished():
    """The numbers in each finished file of this folder. A damaged one raises."""
    files = {name: ex.load(name) for name in ("model", "saved.h5", "data.h5") if Path(name).exists()}
    return {
        name: list((each.labels if name.endswith("h5") else each.state_dict()).values()) for name, each in files.items()
    }


def kills():
    """Each job is killed in a fresh folder, checked, run again to its end, and compared with an unbroken run."""
    torch.set_num_threads(1)  # so that it may fork
    for job in (saving, generating, fitting):
        for _ in range(2):  # the first run pays for imports
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                started = time.perf_counter()
                job()
                seconds, expected = time.perf_counter() - started, finished()
        struck = 0
        while struck < KILLS:
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                (process := multiprocessing.get_context("fork").Process(target=job)).start()
                time.sleep(random.uniform(0, seconds))
                process.kill()
                process.join()
                struck += process.exitcode < 0
                left = finished()
                torch.testing.assert_close(left, {name: expected[name] for name in left}, rtol=0, atol=0)
                job()
                torch.testing.assert_close(finished(), expected, rtol=0, atol=0)
        print(f"{job.__name__}: {struck} kills, no file damaged, and every resumed run equal to the unbroken one")


def large():
    """The peak is that of the process, so this runs in one of its own."""
    if sys.argv[1:] != ["large"]:
        return subprocess.run([sys.executable, __file__, "large"], check=True)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        started = time.perf_counter()

        def say(what):
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
            print(f"{what}; {time.perf_counter() - started:.0f} s and {peak:.2f} GB so far")

        train, test = generate(700_000, "data.h5").split(0.99)
        say(f"generated {Path('data.h5').stat().st_size / 1e9:.2f} GB")
        for method in ("gauss-newton", "adam"):
            torch.manual_seed(0)
            ex.fit(model := ex.NIF(J.signature), train, method=method, progress=False)
            say(f"{method}: held out {ex.evaluate(model, test)}")


def share():
    """What `processes` starts."""
    cell, family = ex.Box([(0, 1)] * 3, 16, periodic=True), ex.Fourier(3).positive()
    jobs = {
        "PBE in memory": lambda n, path: ex.generate(ex.problems.pbe(), family, cell, n=n // 200, seed=0),
        "1-D in memory": lambda n, path: generate(n),
        "1-D to a file": generate,
    }
    for name, job in jobs.items():
        job(2000, "warm.h5")
        started, data = time.perf_counter(), job(200_000, "data.h5")
        seconds = time.perf_counter() - started
        if os.environ.get("RANK", "0") == "0":
            print(name, seconds, hash(tuple(data.value.tolist())), sep=";")


def processes():
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    results = []
    for command in ([], launcher):
        with tempfile.TemporaryDirectory() as folder:
            options = {"cwd": folder, "env": os.environ | {"OMP_NUM_THREADS": "1"}, "text": True}
            text = subprocess.check_output([sys.executable, *command, Path(__file__).resolve(), "share"], **options)
            results.append([line.split(";") for line in text.splitlines() if ";" in line])
    for (name, one, first), (_, two, second) in zip(*results, strict=True):
        ratio = float(one) / float(two)
        print(f"{name}: {float(one):.1f} s alone, {ratio:.2f} times faster in two; same: {first == second}")


def build_ms0_exchange():
    """The meta-GGA of Sun, Xiao and Ruzsinszky (2012)."""
    n, tau = (sp.Function(name)(*sp.symbols("x y z")) for name in ("n", "tau"))
    fermi_wave_number = (3 * sp.pi**2 * n) ** sp.Rational(1, 3)
    sigma = ex.grad(n).dot(ex.grad(n))
    alpha = (tau - sigma / (8 * n)) / (0.3 * fermi_wave_number**2 * n)
    gradient_term = 10 / 81 * sigma / (2 * fermi_wave_number * n) ** 2
    uniform, one_orbital = (1.29 - 0.29 / (1 + (gradient_term + offset) / 0.29) for offset in (0, 0.28771))
    enhancement = uniform + (1 - alpha**2) ** 3 / (1 + alpha**3 + alpha**6) * (one_orbital - uniform)
    return ex.SymbolicFunctional(-3 / (4 * sp.pi) * fermi_wave_number * n * enhancement, [n, tau])


def pyscf():
    from pyscf import dft, gto

    def run(atom, xc=None, spin=0, **options):
        mf = dft.KS(gto.M(atom=atom, basis="cc-pvdz", spin=spin, verbose=0), xc=xc if isinstance(xc, str) else "LDA,")
        return (mf if isinstance(xc, str) else ex.interop.use_in_pyscf(xc, mf, **options)).run(conv_tol=1e-12)

    water = "O 0 0 0; H 0 -0.757 0.587; H 0 0.757 0.587"
    for atom, spin in (("He", 0), (water, 0), ("Li", 1), ("N", 3), ("H", 1)):
        gap = run(atom, ex.problems.pbe(spin=bool(spin)), spin).e_tot - run(atom, "PBE,PBE", spin).e_tot
        print(f"PBE, {atom[:2]}: off by {gap:.0e} Ha")
    ms0 = build_ms0_exchange()
    for atom, spin in ((water, 0), ("Li", 1), ("N", 3), ("H", 1)):
        difference = run(atom, ms0, spin, spin_scaling=True).e_tot - run(atom, "MGGA_X_MS0,", spin).e_tot
        print(f"MS0 exchange, {atom[:2]}: off by {difference:.0e} Ha")
    actual, expected = (
        run(water, xc).TDA().set(conv_tol=1e-8).kernel(nstates=5)[0] for xc in (ex.problems.pbe(), "PBE")
    )
    print(f"five singlet TDA energies of water: off by {np.abs(actual - expected).max():.0e} Ha")
    truth, F, reference = ex.problems.pbe_exchange(), sp.Function("F"), run(water, "PBE,").e_tot
    (n,), molecules = (
        truth.fields,
        ("H 0 0 0; H 0 0 0.74", "Li 0 0 0; H 0 0 1.6", "N 0 0 0; N 0 0 1.1", "F 0 0 0; H 0 0 0.92"),
    )
    densities = [ex.interop.pyscf_density(run(each, "PBE,")) for each in molecules]
    data = sum(
        ex.Dataset(f, f.domain, integrand=truth.integrand(f, f.domain), signature=truth.signature) for f in densities
    )
    square = ex.grad(n).dot(ex.grad(n))
    factor = 1 + F(square / (square + 40 * ex.problems.floored(n) ** sp.Rational(8, 3)))
    for seed in range(3):
        torch.manual_seed(seed)
        hybrid = ex.SymbolicFunctional(ex.problems.lda_exchange().expression * factor, n, networks=[F])
        seconds = ex.fit(hybrid, data, progress=False).seconds
        gap = 627.5095 * (run(water, hybrid).e_tot - reference)
        print(f"hybrid on water: off by {gap:.1e} kcal/mol, fitted in {seconds:.1f} s")


def dftpy():
    from dftpy.constants import environ
    from dftpy.field import DirectField
    from dftpy.functional import ExternalPotential, Functional, TotalFunctional
    from dftpy.grid import DirectGrid
    from dftpy.optimization import Optimization

    environ["STDOUT"] = io.StringIO()
    grid = DirectGrid(8 * np.eye(3), [32] * 3, full=False)
    a, b, c = 2 * np.pi * grid.s
    rho = DirectField(grid, data=np.exp(np.cos(a) + np.sin(b) * np.cos(c) / 2) / 50)
    for name, ours in (("TF", ex.problems.thomas_fermi()), ("vW", ex.problems.von_weizsaecker())):
        terms = ex.interop.dftpy_functional(ours), Functional(type="KEDF", name=name)
        one, other = (term(rho) for term in terms)
        energy_error = one.energy - other.energy
        stress_error = np.abs(terms[0].stress(rho) - terms[1].stress(rho)).max()
        gap = np.abs(np.array(one.potential - other.potential)).max()
        print(f"{name}: energy off by {energy_error:.0e}, potential by {gap:.0e}, stress by {stress_error:.0e}")
    well = ExternalPotential(DirectField(grid, data=-30 * np.exp(-((grid.r - 4) ** 2).sum(0))))
    kinetic = ex.interop.dftpy_functional(ex.problems.thomas_fermi() + ex.problems.von_weizsaecker())
    energies = []
    for term in (kinetic, Functional(type="KEDF", name="TFvW")):
        total = TotalFunctional(KE=term, EXT=well)
        optimizer = Optimization("TN", {"econv": 1e-10, "maxiter": 200}, total)
        energies.append(total.Energy(optimizer.optimize_rho(guess_rho=0 * rho + 4 / grid.volume)))
    print(f"four electrons in a narrow well: the optimised energy is off by {energies[0] - energies[1]:.0e} Ha")


if __name__ == "__main__":
    for word in sys.argv[1:] or ["large", "processes", "pyscf", "dftpy", "kills"]:
        {part.__name__: part for part in (kills, large, share, processes, pyscf, dftpy)}[word]()
