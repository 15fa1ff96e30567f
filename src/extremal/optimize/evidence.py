"""How much of some targets a linear model can tell from noise."""

import torch
from torch import Tensor


class Evidence:
    """Bayesian linear regression, with the sizes of the noise and of the weights that make the targets most likely.

    `misfit` is the sum of squares that the best weights leave, and `prior` is the variance of a weight beforehand.
    """

    def __init__(self, matrix: Tensor, targets: Tensor) -> None:
        left, sizes, self._right = torch.linalg.svd(matrix, full_matrices=False)
        along = targets @ left
        beyond = (targets - left @ along).square().sum()
        ratios = torch.logspace(-2, 30, 129, dtype=torch.float64).to(sizes) / sizes[0] ** 2
        shares = 1 / (1 + ratios[:, None] * sizes**2)  # of each singular direction, what is left to the noise
        noises = (shares @ along**2 + beyond) / len(targets)
        best = (len(targets) * noises.log() - shares.log().sum(1)).argmin()
        self._shares, self.prior = shares[best], float(noises[best] * ratios[best])
        self.misfit = float((self._shares * along).square().sum() + beyond)

    def spread(self, rows: Tensor) -> float:
        """The summed variance of these linear functions of the weights, given the targets."""
        return self.prior * float(
            (rows - (rows @ self._right.T * (1 - self._shares.sqrt())) @ self._right).square().sum()
        )
