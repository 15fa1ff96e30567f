import numpy as np
import pytest
import sympy as sp


@pytest.fixture
def error():
    """The relative L2 distance of a solution from formulas, on its domain, or evenly along an interval."""

    def measure(solution, *exact):
        domain = solution.domain
        points = np.linspace(*domain.bounds[0], 101)[:, None] if domain.dim == 1 else domain.points.numpy()
        weights = np.ones(101) if domain.dim == 1 else domain.weights.numpy()
        formulas = (sp.lambdify(sp.symbols(solution.signature.coordinates), each) for each in exact)
        expected = np.stack([formula(*points.T) + 0 * weights for formula in formulas], 1)
        gaps = solution(points).numpy() - expected
        return np.sqrt((weights @ gaps**2).sum() / (weights @ expected**2).sum())

    return measure
