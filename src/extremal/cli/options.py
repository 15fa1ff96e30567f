"""The options that several subcommands share."""

from collections.abc import Callable
from typing import Any

import click


def together(*decorators: Callable) -> Callable:
    def apply(function: Callable) -> Callable:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def many(*names: str, **settings: Any) -> Callable:
    return click.option(*names, multiple=True, **settings)


NAMES = together(
    click.option("--fields", default="u", show_default=True, metavar="NAMES", help="The functions that vary, as u,v."),
    click.option("--coordinates", metavar="NAMES", help="Their arguments. By default x, and y, z for further axes."),
    many("--param", "params", metavar="NAME=NUMBER", help="A constant of the formula."),
)
DOMAIN = together(
    many("--domain", "sides", required=True, metavar="A:B", help="The ends of an axis, once for each; or a mesh file."),
    click.option("--points", metavar="N", help="On every axis, or as 32x48."),
    click.option("--rule", type=click.Choice(["gauss", "uniform"]), help="By default Gauss, or uniform if periodic."),
    click.option("--periodic", is_flag=True, help="On every axis."),
)
TABLE = together(
    click.option("--separator", metavar="CHARACTER", help="Between a table's cells. By default it is inferred."),
    click.option("--decimal", type=click.Choice([".", ","]), help="A table's decimal mark. By default it is inferred."),
    click.option("--header/--no-header", default=None, help="Whether a table's first row of numbers is a header."),
)
ARRAYS = together(
    many("--array", "arrays", metavar="ROLE=NAME[@FILE][:AXES]", help="An array or columns of your own. See below."),
    TABLE,
    click.option("--periodic", is_flag=True, help="Their grid is periodic, and leaves out its right end."),
    click.option("--smooth", is_flag=True, help="Filter out their noise."),
    click.option("--up-to-constant", is_flag=True, help="Each function's derivative may be off by a constant."),
    click.option("--dynamics", metavar="LAW", help="Of a trajectory: gradient, conserved, hamiltonian or a number."),
)
ROLES = """\b
The roles of --array are f, with the grid's x, y, z or with points and weights;
the labels value, derivative, integrand and mask; t, for a trajectory;
given.NAME; and output, for an operator. AXES names the array's axes as they
lie in the file, among batch, t, x, y, z, points, fields and dim.
In a table, NAME is a header or an index, several of those as a,b, or a range
of indices as 1.. or 1..5. Without NAME it is the only array, or all columns.
@FILE reads it from another file than DATA.
"""
FORCE = click.option("--force", is_flag=True, help="Overwrite files that are there.")
DEVICE = click.option("--device", metavar="NAME", help="Such as cuda.")
PLOT = click.option("--plot", metavar="FILE", help="Draw it, as .png, .svg or .pdf.")
JSON = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
FORMULA_FIRST = {"ignore_unknown_options": True}  # so that a formula may begin with a minus sign
