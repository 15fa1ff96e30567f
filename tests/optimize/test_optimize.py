import pytest
import torch

from extremal.optimize import Exponential, LevenbergMarquardt, Quadratic, Tangent


def valley(x):
    return torch.cat([100 * (x[1:] - x[:-1] ** 2), 1 - x[:1]])


@pytest.mark.parametrize("rows", [lambda r: r, lambda r: r[:1]], ids=["primal", "dual"])
def test_levenberg_marquardt_follows_a_curved_valley(rows):
    solver, x = LevenbergMarquardt(), torch.tensor([-1.2, 1.0], dtype=torch.float64)
    for _ in range(12):
        better = solver.step(lambda x: rows(valley(x)), x, rows(torch.autograd.functional.jacobian(valley, x)))
        x = x if better is None else better
    assert rows(valley(x)).norm() < 1e-10


def test_levenberg_marquardt_solves_least_squares_across_blocks():
    matrix, target = torch.randn(500, 211).double(), torch.randn(500).double()
    x = LevenbergMarquardt(1e-12).step(lambda x: matrix @ x - target, torch.zeros(211).double(), matrix)
    torch.testing.assert_close(x, torch.linalg.lstsq(matrix, target).solution)


def tangent(matrix, normals):
    quadratic = Quadratic(matrix.mv, torch.clone, lambda: torch.randn(len(matrix)).double(), lambda: False)
    return Tangent(quadratic, normals)


@pytest.mark.parametrize(("method", "lowest"), [("descend", 0.1), ("balance", -3)])
def test_krylov_solves_the_constrained_equations(method, lowest):
    matrix, normals = torch.linspace(lowest, 5, 31).double().diag(), torch.randn(2, 31).double()
    force, zeros = torch.randn(31).double(), torch.zeros(2, 2)
    whole = torch.cat([torch.cat([matrix, normals.T], 1), torch.cat([normals, zeros], 1)])
    expected = torch.linalg.solve(whole, torch.cat([force, zeros[0]]))[:31]
    torch.testing.assert_close(getattr(tangent(matrix, normals), method)(force, 1e-12).solution, expected)


def test_one_weak_direction_is_found_unless_a_constraint_blocks_it():
    curvatures = torch.linspace(1, 9, 500).double()
    curvatures[7] = -1e-3
    bend = tangent(curvatures.diag(), torch.zeros(0, 500).double()).weakness().bend
    assert curvatures @ bend**2 < 0
    assert tangent(curvatures.diag(), torch.eye(500).double()[7:8]).weakness() is None


@pytest.mark.parametrize("linear", [0, -1, 2j])
def test_exponential_steps_are_of_order_four(linear):
    def miss(steps):
        y, method = torch.ones(1, dtype=torch.complex128), Exponential(torch.tensor([linear]).cdouble(), 1 / steps)
        for _ in range(steps):
            y = y + method.step(lambda y: -(y**2), y, -(y**2))[0]
        return float((y - 0.5).abs())

    assert miss(32) / miss(64) == pytest.approx(16, rel=0.1)
