"""Time and memory of `minimize` at ten times the unknowns. Each case runs in a new process, after a small warm-up."""

import resource
import subprocess
import sys
import time

import numpy as np
import skfem
import sympy as sp

import extremal as ex


def surface(dim, side):
    """A soap film under a load, on a mesh of quadratic elements."""
    coordinates = sp.symbols("x y z")[:dim]
    u = sp.Function("u")(*coordinates)
    mesh = (skfem.MeshTri if dim == 2 else skfem.MeshTet).init_tensor(*[np.linspace(0, 1, side + 1)] * dim)
    J = ex.SymbolicFunctional(sp.sqrt(1 + sum(u.diff(c) ** 2 for c in coordinates)) - u, u)
    return ex.minimize(J, ex.Mesh(mesh), boundary={"all": coordinates[0] ** 2 / 2})


def condensate(dim, side):
    """The Gross-Pitaevskii ground state on a periodic grid, in a potential with kinks that no grid resolves."""
    coordinates = sp.symbols("x y z")[:dim]
    u, potential = sp.Function("u")(*coordinates), 5 * sum(abs(sp.sin(c - 0.3)) for c in coordinates)
    J = ex.SymbolicFunctional(sum(u.diff(c) ** 2 for c in coordinates) / 2 + potential * u**2 + 10 * u**4, u)
    cell = ex.Box([(0, sp.pi)] * dim, side, periodic=True)
    return ex.minimize(J, cell, constraints=[(ex.SymbolicFunctional(u**2, u), 1)], start=1)


def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3


CASES = {
    "triangles": (surface, 2, (50, 158, 500)),
    "tetrahedra": (surface, 3, (12, 25)),
    "periodic square": (condensate, 2, (160, 512, 1620)),
    "periodic cube": (condensate, 3, (30, 64, 140)),
}

if len(sys.argv) == 1:
    for name, (_, _, sides) in CASES.items():
        before = None
        for side in sides:
            now = np.array(subprocess.check_output([sys.executable, __file__, name, str(side)]).split(), dtype=float)
            growth = "" if before is None else "   growth {:.1f}, {:.1f}, {:.1f}".format(*now / before)
            print("{:16} {:9.0f} unknowns {:6.2f} s {:6.0f} MB".format(name, *now) + growth, flush=True)
            before = now
else:
    solve, dim, _ = CASES[sys.argv[1]]
    solve(dim, 4)
    base, start = peak(), time.perf_counter()
    unknowns = solve(dim, int(sys.argv[2])).unknowns
    print(unknowns, time.perf_counter() - start, peak() - base)
