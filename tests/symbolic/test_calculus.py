"""Vector helpers, boundary terms and natural boundary conditions."""

import pytest
import sympy as sp

import extremal as ex

x, y, z, t = sp.symbols("x y z t")
u, v, w = (sp.Function(name)(x, y, z) for name in "uvw")
line, sheet = sp.Function("u")(x), sp.Function("u")(x, y)


def test_vector_identities():
    assert ex.curl(ex.grad(u)) == sp.zeros(3, 1)
    assert ex.div(ex.curl([u, v, w])) == 0
    assert ex.curl(ex.curl([u, v, w])) == ex.grad(ex.div([u, v, w])) - ex.laplacian([u, v, w])
    assert ex.div(ex.grad([u, v, w])) == ex.laplacian([u, v, w])


def test_orientation_and_chosen_coordinates():
    assert ex.curl([-y, x, 0], [x, y, z]) == sp.Matrix([0, 0, 2])
    assert ex.curl([-y, x], [x, y]) == 2
    assert ex.grad([y, 0], [x, y]) == sp.Matrix([[0, 1], [0, 0]])
    assert ex.grad(sheet, sp.symbols("x y", real=True)) == ex.grad(sheet)
    assert ex.div([[x, x * y], [0, y]], [x, y]) == sp.Matrix([1 + x, 1])
    wave = sp.Function("u")(t, x)
    assert ex.laplacian(wave, x) == wave.diff(x, 2)


def test_a_gradient_of_a_kink_stays_real():
    J = ex.SymbolicFunctional(ex.grad(sp.Abs(line) ** 3).T * sp.Matrix([x]), line)
    assert J.derivative(-x, ex.Quadrature([2], [1])).item() == 12


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ex.grad(x * y), "Pass them"),
        (lambda: ex.grad(u + line), "not clear"),
        (lambda: ex.div([u, v]), "component for each"),
        (lambda: ex.grad(ex.grad([u, v])), "matrix"),
        (lambda: ex.div(u), "needs a vector"),
        (lambda: ex.curl([line]), "two or three"),
        (lambda: ex.problems.plate().natural_conditions(), "one of x, y"),
        (lambda: ex.problems.plate().boundary_terms([1]), "normal"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ex.ExtremalError, match=message):
        call()


def test_textbook_boundary_terms():
    stiffness, nu = sp.symbols("stiffness nu")
    assert ex.problems.j1().boundary_terms() == {line: x}
    assert ex.problems.j0().boundary_terms() == ex.problems.j0().natural_conditions() == {}
    beam = {line: -stiffness * line.diff(x, 3), line.diff(x): stiffness * line.diff(x, 2)}
    assert ex.problems.beam().boundary_terms() == ex.problems.beam().natural_conditions() == beam
    assert ex.problems.poisson(2).boundary_terms([x, y]) == {sheet: x * sheet.diff(x) + y * sheet.diff(y)}

    kirchhoff = ex.problems.plate().natural_conditions(x)
    assert sp.expand(kirchhoff[sheet.diff(x)] / stiffness - sheet.diff(x, 2) - nu * sheet.diff(y, 2)) == 0
    assert sp.expand(kirchhoff[sheet] / stiffness + sheet.diff(x, 3) + (2 - nu) * sheet.diff(x, y, y)) == 0


def test_the_first_variation_is_the_bulk_plus_the_boundary():
    J = ex.SymbolicFunctional.from_text("x*u_xxy^2 + y*u_xy*u_y*u + u_x^3", coordinates="x, y")
    f, eta, epsilon = x**4 * y**2 + x * y**3, (1 + x + y) ** 3, sp.Symbol("epsilon")

    def at(expression, function):
        return sp.expand(expression.subs(sheet, function).doit())

    slope = at(J.expression, f + epsilon * eta).coeff(epsilon)
    total = sp.integrate(sp.expand(at(J.euler_lagrange()[sheet], f) * eta - slope), (x, 0, 1), (y, 0, 1))
    assert total != 0
    for across, along, normal in ((x, y, [1, 0]), (y, x, [0, 1])):
        flux = sum(at(key, eta) * at(term, f) for key, term in J.boundary_terms(normal).items())
        total += sp.integrate(sp.expand(flux.subs(across, 1) - flux.subs(across, 0)), (along, 0, 1))
    assert total == 0
