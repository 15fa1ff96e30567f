"""Solvers for a symmetric matrix on the free unknowns. Each is None if the matrix is not clearly positive definite."""

from functools import partial

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import splu
from torch import Tensor

from extremal.errors import optional
from extremal.optimize import Linear, solve_factored

_LEAST_PIVOT = 2e-13
_COARSEST = 3000


def cholesky(matrix: Tensor, free: Tensor, jitter: float) -> Linear | None:
    """`jitter` is the share by which to raise the diagonal."""
    matrix = matrix[free][:, free]
    matrix.diagonal().mul_(1 + jitter)
    factor, failed = torch.linalg.cholesky_ex(matrix)
    if failed or not (factor.diagonal() ** 2 > _LEAST_PIVOT * matrix.diagonal()).all():
        return None
    return on_free(partial(solve_factored, factor), free)


def sparse_lu(matrix: sparse.csr_array, free: Tensor, jitter: float) -> Linear | None:
    matrix = matrix[free.numpy()][:, free.numpy()]
    diagonal = matrix.diagonal()
    if not (diagonal > 0).all():
        return None
    matrix.setdiag(diagonal * (1 + jitter))
    try:  # with no pivoting, the signs of the pivots are those of the eigenvalues
        factors = splu(matrix.T, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    except RuntimeError:
        return None
    if (factors.perm_r != factors.perm_c).any() or not (
        factors.U.diagonal()[factors.perm_c] > _LEAST_PIVOT * diagonal
    ).all():
        return None
    return on_free(lambda b: torch.from_numpy(factors.solve(b.numpy())), free)


def multigrid(matrix: sparse.csr_array, free: Tensor) -> Linear:
    """One cycle: an approximate inverse whose cost is linear in the size. The matrix must be positive definite."""
    pyamg, matrix, ladder = optional("pyamg", "mesh"), matrix[free.numpy()][:, free.numpy()], []
    # PyAMG's own ladder draws from NumPy's global generator, and its cycle wakes BLAS threads to spin against torch's.
    while matrix.shape[0] > _COARSEST:
        matrix = sparse.csr_array((matrix.data, matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)))
        groups, _ = pyamg.aggregation.standard_aggregation(
            pyamg.strength.symmetric_strength_of_connection(matrix, 0.05)
        )
        prolong = groups - sparse.diags_array(4 / 3 / abs(matrix).sum(1)) @ (matrix @ groups)  # smoothed by Jacobi
        ladder.append((matrix, restrict := prolong.T.tocsr(), prolong))
        matrix = restrict @ matrix @ prolong
    coarsest = splu((matrix + sparse.diags_array((matrix.diagonal() == 0) * 1.0)).tocsc(), "MMD_AT_PLUS_A")
    relax = pyamg.relaxation.relaxation.gauss_seidel

    def cycle(b: np.ndarray, depth: int = 0) -> np.ndarray:
        if depth == len(ladder):
            return coarsest.solve(b)
        (fine, restrict, prolong), x = ladder[depth], np.zeros_like(b)
        relax(fine, x, b, sweep="forward")
        # The coarse levels are cheap, and a second visit stops their errors adding up.
        for _ in range(2 if depth else 1):
            x += prolong @ cycle(restrict @ (b - fine @ x), depth + 1)
        relax(fine, x, b, sweep="backward")
        return x

    return on_free(lambda b: torch.from_numpy(cycle(b.numpy())), free)


def on_free(solve: Linear, free: Tensor) -> Linear:
    positions = free.nonzero()[:, 0]
    return lambda b: torch.zeros_like(b).index_copy_(0, positions, solve(b.index_select(0, positions)))
