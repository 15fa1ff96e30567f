"""Named functionals, and datasets for operators. Each is a few lines, to use as it is or to copy from.

Coordinates are x, y, z. Physical constants are parameters, so `J.params` can change them.
"""

from extremal.problems.classical import (
    allen_cahn,
    area,
    beam,
    brachistochrone,
    dirichlet,
    elasticity,
    hard_rods,
    j0,
    j1,
    j2,
    kdv,
    plate,
    poisson,
    total_variation,
)
from extremal.problems.density import (
    b88,
    floored,
    hartree,
    lda_correlation,
    lda_exchange,
    pbe,
    pbe_correlation,
    pbe_exchange,
    thomas_fermi,
    von_weizsaecker,
)
from extremal.problems.pairs import antiderivative_data, burgers_data, darcy_data, navier_stokes_data, poisson_data

__all__ = [
    "allen_cahn",
    "antiderivative_data",
    "area",
    "b88",
    "beam",
    "brachistochrone",
    "burgers_data",
    "darcy_data",
    "dirichlet",
    "elasticity",
    "floored",
    "hard_rods",
    "hartree",
    "j0",
    "j1",
    "j2",
    "kdv",
    "lda_correlation",
    "lda_exchange",
    "navier_stokes_data",
    "pbe",
    "pbe_correlation",
    "pbe_exchange",
    "plate",
    "poisson",
    "poisson_data",
    "thomas_fermi",
    "total_variation",
    "von_weizsaecker",
]
