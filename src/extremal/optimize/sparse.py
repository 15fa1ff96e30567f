"""Least squares with few columns."""

from typing import NamedTuple

import torch
from torch import Tensor

_RIDGE = 1e-13


class Subset(NamedTuple):
    error: float
    columns: list[int]
    coefficients: Tensor


def best_subsets(matrix: Tensor, target: Tensor, most: int) -> list[Subset]:
    """For each count of columns from none to `most`, the best fit that was found. Of equals, earlier columns win.

    Backward elimination is reliable when the rows determine all columns, and forward selection does not need them to.
    Each count starts from the better of the two, and exchanges columns while that helps.
    """
    norms, count = matrix.norm(dim=0).clamp_min(1e-300), matrix.shape[1]
    ridge = torch.diag(_RIDGE * torch.linspace(1, 10, count, dtype=matrix.dtype))
    system = torch.cat([matrix / norms, ridge]), torch.cat([target, target.new_zeros(count)])
    remaining, backward = list(range(count)), {}
    while remaining:
        backward[len(remaining)] = list(remaining)
        q, r = torch.linalg.qr(system[0][:, remaining])
        inverse = torch.linalg.solve_triangular(r, torch.eye(len(r), dtype=r.dtype), upper=True)
        del remaining[int(((inverse @ (system[1] @ q)).abs() / inverse.norm(dim=1)).argmin())]
    subsets = [Subset(float(target.norm()), [], target.new_zeros(0))]
    for size in range(1, min(most, count) + 1):
        starts = _fit(*system, backward[size]), _fit(*system, _extended(*system, subsets[-1].columns))
        best = min(starts, key=lambda subset: subset.error)
        while True:
            rests = ([c for c in best.columns if c != out] for out in best.columns)
            trial = min((_fit(*system, _extended(*system, rest)) for rest in rests), key=lambda subset: subset.error)
            if not trial.error < 0.999 * best.error:
                break
            best = trial
        subsets.append(best._replace(coefficients=best.coefficients / norms[best.columns]))
    return subsets


def _fit(matrix: Tensor, target: Tensor, columns: list[int]) -> Subset:
    q, r = torch.linalg.qr(matrix[:, columns])
    coefficients = torch.linalg.solve_triangular(r, (target @ q)[:, None], upper=True)[:, 0]
    return Subset(float((target - q @ (target @ q)).norm()), columns, coefficients)


def _extended(matrix: Tensor, target: Tensor, columns: list[int]) -> list[int]:
    """With the column that helps most."""
    q = torch.linalg.qr(matrix[:, columns]).Q
    rest, left = matrix - q @ (q.T @ matrix), target - q @ (target @ q)
    gains = (left @ rest).abs() / rest.norm(dim=0)
    gains[columns] = -1
    return sorted([*columns, int((gains >= (1 - 1e-12) * gains.max()).byte().argmax())])
