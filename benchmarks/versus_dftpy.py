"""Thomas-Fermi plus von Weizsaecker in a periodic potential, at a fixed particle number, against DFTpy."""

import io
import resource
import time

import numpy as np
import sympy as sp
from dftpy.constants import environ
from dftpy.field import DirectField
from dftpy.functional import ExternalPotential, Functional, TotalFunctional
from dftpy.grid import DirectGrid
from dftpy.optimization import Optimization

import extremal as ex

POINTS, SIDE, ELECTRONS = 64, 8, 12
x, y, z = coordinates = sp.symbols("x y z")
n, phi, v = (sp.Function(name)(*coordinates) for name in ("n", "phi", "v"))
q = 2 * sp.pi / SIDE
POTENTIALS = {
    "gentle": -(sp.cos(q * x) + sp.sin(q * y) * sp.cos(q * z) / 2) / 2,
    "two wells": sum(
        -depth * sp.exp(4 * sum(sp.cos(q * (c - a)) - 1 for c, a in zip(coordinates, centre, strict=True)))
        for depth, centre in ((6, (2, 2.5, 3)), (4, (5, 5.5, 4.2)))
    ),
}
CELL = ex.Box([(0, SIDE)] * 3, POINTS, periodic=True)
environ["STDOUT"] = io.StringIO()


def in_density(potential):
    J = ex.problems.thomas_fermi() + ex.problems.von_weizsaecker() + ex.SymbolicFunctional(v * n, n, given=v)
    number = [(ex.SymbolicFunctional(n, n), ELECTRONS)]
    return ex.minimize(J, CELL, given={v: potential}, constraints=number, bounds={n: (0, None)}).value


def in_root(potential):
    local = 3 * (3 * sp.pi**2) ** sp.Rational(2, 3) / 10 * phi ** sp.Rational(10, 3) + v * phi**2
    J = ex.SymbolicFunctional(sum(phi.diff(c) ** 2 for c in coordinates) / 2 + local, phi, given=v)
    number = [(ex.SymbolicFunctional(phi**2, phi), ELECTRONS)]
    return ex.minimize(J, CELL, given={v: potential}, constraints=number, start=1).value


def by_dftpy(potential, method):
    grid = DirectGrid(np.eye(3) * SIDE, [POINTS] * 3, full=False)
    external = DirectField(grid, data=sp.lambdify(coordinates, potential)(*grid.r))
    energy = TotalFunctional(KE=Functional(type="KEDF", name="TFvW"), EXT=ExternalPotential(external))
    start = DirectField(grid, data=np.full([POINTS] * 3, ELECTRONS / SIDE**3))
    density = Optimization(method, {"econv": 1e-9}, energy).optimize_rho(guess_rho=start)
    return energy(density).energy


def timed(function, *arguments):
    """The result, and the best time of three."""
    runs = [(time.perf_counter(), function(*arguments), time.perf_counter()) for _ in range(3)]
    return runs[0][1], min(end - start for start, _, end in runs)


ours = {name: {form: timed(form, each) for form in (in_density, in_root)} for name, each in POTENTIALS.items()}
print(
    f"peak memory of the process, before DFTpy runs: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.0f} MB"
)
for name, potential in POTENTIALS.items():
    theirs = {method: timed(by_dftpy, potential, method) for method in ("TN", "LBFGS", "CG-HS")}
    best = min(theirs, key=lambda method: theirs[method][1])
    reference, allowed = theirs[best]
    print(f"{name}: DFTpy {reference:.10f} Ha in {allowed:.2f} s by {best}, with {environ['FFTLIB']}")
    for form, (energy, seconds) in ours[name].items():
        print(f"  {form.__name__}: off by {energy - reference:.0e} Ha, {seconds:.2f} s, {allowed / seconds:.1f} times")
