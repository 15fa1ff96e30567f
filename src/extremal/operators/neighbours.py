"""The pairs of points within a radius. Searches are remembered, since training meets the same points again."""

from hashlib import sha1

import numpy as np
import scipy
import torch
from torch import Tensor

from extremal.errors import ExtremalError

MAX_EDGES = 2**28
_KEPT_EDGES = 2**25
_kept: dict[tuple, Tensor] = {}


def neighbours(sources: Tensor, targets: Tensor, radius: float, periods: list[float]) -> Tensor:
    """`(2, edges)`: the number of the target, in rising order, and of the source. A period of zero means none."""
    arrays = [np.ascontiguousarray(points.numpy(force=True)) for points in (sources, targets)]
    key = (radius, *periods, *(sha1(array.data, usedforsecurity=False).digest() for array in arrays))
    if (edges := _kept.get(key)) is None:
        with torch.inference_mode(False):  # a later call may need them in an autograd graph
            edges = torch.from_numpy(_search(*arrays, radius=radius, periods=np.array(periods)))
        while _kept and sum(each.shape[1] for each in (edges, *_kept.values())) > _KEPT_EDGES:
            _kept.popitem()  # the newest, since in a cycle through too many the oldest is the next to be asked for
        _kept[key] = edges
    return edges


def _search(*arrays: np.ndarray, radius: float, periods: np.ndarray) -> np.ndarray:
    # Twice, since the remainder of a tiny negative number rounds up to the period, which the tree refuses.
    folded = (
        np.where(periods, points % (periods + (periods == 0)) % (periods + (periods == 0)), points) for points in arrays
    )
    sources, targets = (scipy.spatial.KDTree(points, boxsize=periods if periods.any() else None) for points in folded)
    sample = targets.data[:: targets.n // 256 + 1]
    if (count := sources.query_ball_point(sample, radius, return_length=True).mean() * targets.n) > MAX_EDGES:
        raise ExtremalError(
            f"A radius of {radius:g} joins about {count:.0e} pairs of points, past the limit of {MAX_EDGES:,}. Use a "
            "smaller one, or ex.operators.LowRankNO."
        )
    matrix = targets.sparse_distance_matrix(sources, radius, output_type="coo_matrix").tocsr().tocoo()
    return np.stack([matrix.row, matrix.col]).astype(np.int64)
