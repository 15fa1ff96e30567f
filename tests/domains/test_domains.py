import math

import numpy as np
import pytest
import sympy as sp
import torch

import extremal as ex


def integrate(domain, function):
    return float(domain.weights @ function(*domain.points.T))


def test_gauss_is_exact_to_its_degree_and_no_further():
    domain = ex.Interval(1, 3, n=4)
    assert integrate(domain, lambda x: x**7) == pytest.approx((3**8 - 1) / 8, rel=1e-14)
    assert integrate(domain, lambda x: x**8) != pytest.approx((3**9 - 1) / 9, rel=1e-8)


@pytest.mark.parametrize(
    "build", [lambda n: ex.Interval(0, 1, n, rule="uniform"), lambda n: ex.Grid(np.linspace(0, 1, n) ** 2)]
)
def test_trapezoid_is_of_second_order(build):
    coarse, fine = (integrate(build(n), torch.exp) - (math.e - 1) for n in (33, 65))
    assert coarse / fine == pytest.approx(4, rel=1e-2)


@pytest.mark.parametrize(
    "domain", [ex.Interval(0, 2 * sp.pi, 24, periodic=True), ex.Grid(np.arange(24) * np.pi / 12, periodic=True)]
)
def test_periodic_rule_is_spectral(domain):
    assert domain.bounds[0] == pytest.approx((0, 2 * math.pi))
    assert integrate(domain, lambda x: 1 / (2 + x.cos())) == pytest.approx(2 * math.pi / 3**0.5, rel=1e-12)


def test_box_is_row_major():
    box = ex.Box([(0, 1), (1, 3), (-1, 2)], n=(2, 3, 5))
    assert box.shape == (2, 3, 5)
    assert torch.equal(box.points.reshape(2, 3, 5, 3)[1, 2, :, 2], box.axes[2])
    assert integrate(box, lambda x, y, z: x**3 * y**5 * z**8) == pytest.approx(728 / 24 * 57, rel=1e-13)


def test_own_rule_keeps_full_precision_and_any_weights():
    points = np.array([0.7, 0.2, 0.1])[::-1]
    domain = ex.Quadrature(points, [0.1, 0, -0.3])
    points[:] = 0
    assert domain.points.tolist() == [[0.1], [0.2], [0.7]]
    assert domain.weights.tolist() == [0.1, 0, -0.3]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ex.Interval(1, 0), "left end"),
        (lambda: ex.Interval(0, math.inf), "finite"),
        (lambda: ex.Interval(0, 1, n=2.5), "whole number"),
        (lambda: ex.Interval(0, 1, n=1, rule="uniform"), "2 or more"),
        (lambda: ex.Interval(0, 1, rule="simpson"), "rule must be"),
        (lambda: ex.Interval(0, 1, rule="gauss", periodic=True), "uniform if periodic"),
        (lambda: ex.Interval(0, 1, n=10**6), "rule='uniform'"),
        (lambda: ex.Box([(0, 1)] * 3, n=1000), "limit"),
        (lambda: ex.Box((0, 1)), "a pair for each axis"),
        (lambda: ex.Box([(0, 1), (0, 1)], n=(3, 4, 5)), "3 entries for 2 axes"),
        (lambda: ex.Grid([0, 2, 1]), "increasing"),
        (lambda: ex.Grid(np.ones((3, 3))), "mesh grid"),
        (lambda: ex.Grid([0, 1, 3], periodic=True), "evenly spaced"),
        (lambda: ex.Quadrature([[0, 1, 2]], [1, 1, 1]), "one weight for each"),
        (lambda: ex.Quadrature([0, math.nan], [1, 1]), "NaN"),
        (lambda: ex.Quadrature([0, 1], np.ma.array([1, 1], mask=[0, 1])), "NaN"),
        (lambda: ex.Quadrature([0, 1j], [1, 1]), "complex"),
        (lambda: ex.Quadrature([[0], [1, 2]], [1, 1]), "real numbers"),
    ],
)
def test_bad_input(build, message):
    with pytest.raises(ex.ExtremalError, match=message):
        build()
