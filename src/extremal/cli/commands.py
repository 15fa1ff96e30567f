"""The subcommands, with their options and help."""

import json
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import click

import extremal as ex
from extremal.cli.options import (
    ARRAYS,
    DEVICE,
    DOMAIN,
    FORCE,
    FORMULA_FIRST,
    JSON,
    NAMES,
    PLOT,
    ROLES,
    TABLE,
    many,
    together,
)
from extremal.cli.output import check_output_suffix, draw, is_first, require_free, say
from extremal.errors import ExtremalError


@click.group(context_settings={"help_option_names": ["--help"], "max_content_width": 100})
@click.version_option(ex.__version__)
def extremal() -> None:
    """Differentiate, learn and minimise integral functionals.

    A functional is its integrand as text, such as "sqrt(1 + u'^2)" or "(u_x^2 + u_y^2)/2 - s*u", or a saved model.
    """


@extremal.command(context_settings=FORMULA_FIRST)
@click.argument("integrand")
@NAMES
@many("--given", metavar="NAMES", help="Functions that are data, such as a source.")
@click.option("--format", "form", type=click.Choice(["text", "latex", "json"]), default="text", show_default=True)
def derive(
    integrand: str, fields: str, coordinates: str | None, params: Sequence[str], given: Sequence[str], form: str
) -> None:
    """Print the functional derivative of each field.

    A --param needs no value here. There are no axes, so name any coordinates beyond x.

    \b
    extremal derive "(u_x^2 + u_y^2)/2 - s*u" --coordinates x,y --given s
    """
    from extremal.symbolic.display import as_latex
    from extremal.symbolic.lagrangian import Lagrangian
    from extremal.symbolic.text import read_integrand, to_text

    names = dict.fromkeys(name.strip() for word in params for name in word.partition("=")[0].split(","))
    lagrangian = Lagrangian(*read_integrand(integrand, fields, coordinates or "x", ",".join(given), names), names)
    forms = {
        field.name: {"text": to_text(derivative, lagrangian.declared), "latex": as_latex(derivative, lagrangian)}
        for field, derivative in lagrangian.euler_lagrange().items()
    }
    if form == "json":
        return click.echo(json.dumps({"integrand": integrand, **vars(lagrangian.signature), "derivatives": forms}))
    for field in lagrangian.fields:
        latex_label = rf"\frac{{\delta J}}{{\delta {as_latex(field, lagrangian)}}}"
        click.echo(f"{f'dJ/d{field.name}' if form == 'text' else latex_label} = {forms[field.name][form]}")


@extremal.command(context_settings=FORMULA_FIRST)
@click.argument("functional")
@click.option("-o", "--output", required=True, metavar="FILE", help="The HDF5 file to write.")
@DOMAIN
@many("--family", "families", required=True, metavar="CALL", help="For all fields, or once for each.")
@click.option("-n", "--count", type=int, required=True, help="How many functions.")
@click.option("--seed", type=int, default=0, show_default=True)
@many("--given", metavar="NAME=TEXT", help="A family, or a formula that all samples share.")
@NAMES
@click.option("--workers", type=int, help="Threads. By default one for each core.")
@together(DEVICE, FORCE)
def generate(
    functional: str, output: str, families: Sequence[str], count: int, seed: int, given: Sequence[str], **options: Any
) -> None:
    """Label random functions. The same command resumes a run that was stopped.

    The families are Polynomials, Sinusoids, Chebyshev, Fourier, GaussianRandomField and Bumps.

    \b
    extremal generate "u'^2/2 - s*u" --domain -1:1 --family "Chebyshev(8).positive()" \\
        --given "s=Polynomials(8, scale=15)" -n 1000 -o data.h5
    """
    words = import_module("extremal.cli.words")
    J, domain, texts = _problem(functional, given, options)
    drawn = [words.family(each, J.signature) for each in families]
    known = {name: words.function(text, J.signature, True) for name, text in texts.items()}
    settings = {"overwrite": options["force"], "workers": options["workers"], "device": options["device"]}
    say(
        ex.generate(
            J, drawn if len(drawn) > 1 else drawn[0], domain, n=count, seed=seed, given=known, path=output, **settings
        )
    )


@extremal.command(epilog=ROLES)
@click.argument("data")
@click.option("-o", "--output", required=True, metavar="FILE", help="The safetensors file to write.")
@click.option(
    "--model", metavar="CALL|FILE", help="By default NIF, or FNO for pairs. Or a saved model to train further."
)
@click.option("--formula", metavar="TEXT", help="Train its --param constants. With --model, train the sum.")
@many("--param", "params", metavar="NAME=NUMBER", help="A constant of the formula, and where it starts.")
@click.option("--holdout", type=click.FloatRange(0, 0.9), default=0.1, show_default=True, help="The share to test on.")
@click.option(
    "--method",
    type=click.Choice(["gauss-newton", "adam", "lbfgs", "least-squares"]),
    help="By default the model decides.",
)
@click.option("--steps", type=int, help="At most.")
@click.option("--tolerance", type=float, default=1e-8, show_default=True, help="The relative error to stop at.")
@click.option("--time-limit", type=float, metavar="SECONDS")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@click.option("--checkpoint", metavar="FILE", help="Keep the state there, and go on from it.")
@click.option("--distill", is_flag=True, help="Also print a short formula for the model.")
@together(ARRAYS, PLOT, DEVICE, FORCE)
def fit(
    data: str,
    output: str,
    model: str | None,
    formula: str | None,
    params: Sequence[str],
    holdout: float,
    **options: Any,
) -> None:
    """Train a model on a dataset, or on your own arrays.

    \b
    extremal fit data.h5 -o model.safetensors --model "NIF(order=2, symmetry='translation')"
    extremal fit KdV.mat -o kdv.safetensors --array f=uu:x,t --array x=x --array t=tt \\
        --periodic --dynamics hamiltonian --distill
    """
    require_free(options["force"], output, options["plot"], options["checkpoint"], data)
    check_output_suffix(output, can_export=False)
    train, test = _data(data, options), None
    if options["distill"] and not isinstance(train, ex.Dataset):
        raise ExtremalError("--distill is for a functional, but this data is for an operator.")
    if 0 < round(holdout * len(train)) < len(train):
        train, test = train.split(1 - holdout, seed=options["seed"] if train.in_memory else None)
    import_module("torch").manual_seed(options["seed"])
    built = import_module("extremal.cli.models").build(model, formula, params, train)
    names = ("method", "steps", "tolerance", "time_limit", "seed", "checkpoint", "device")
    report = ex.fit(built, train, **{name: options[name] for name in names})
    say(report)
    if report.reason == "interrupt" and options["checkpoint"]:
        raise click.Abort
    if is_first():
        ex.save(built, output)
        draw(report, options["plot"])
        say(built if formula and not model else None, None if test is None else f"Held out: {ex.evaluate(built, test)}")
        say(ex.distill(built, train) if options["distill"] else None)
    if report.reason == "interrupt":
        raise click.Abort


@extremal.command(epilog=ROLES, context_settings=FORMULA_FIRST)
@click.argument("model")
@click.argument("data")
@many("--param", "params", metavar="NAME=NUMBER", help="A constant of the formula.")
@together(ARRAYS, JSON)
def evaluate(model: str, data: str, params: Sequence[str], as_json: bool, **options: Any) -> None:
    """Print the relative error of a saved model, or of a formula, on each label.

    \b
    extremal evaluate model.safetensors test.h5
    """
    samples = _data(data, options)
    errors = ex.evaluate(import_module("extremal.cli.models").read(model, params, samples), samples)
    say(json.dumps(errors.known) if as_json else "\n".join(f"{name}: {e:.3e}" for name, e in errors.known.items()))


@extremal.command(context_settings=FORMULA_FIRST)
@click.argument("functional")
@DOMAIN
@many("--boundary", metavar="PLACE:TEXT", help="""As "all: 0", "x=0: sin(y)" or "1: u=0; u'=0". The rest is free.""")
@many("--constraint", "constraints", metavar="TEXT=NUMBER", help="""The integral to hold, as "u^2 = 1".""")
@many("--bound", "bounds", metavar="FIELD=LOW:HIGH", help="""As "u=0:", at every point.""")
@many("--given", metavar="NAME=TEXT", help="A given function, as a formula.")
@many("--start", metavar="TEXT", help="A formula, once for each field.")
@click.option("--stationary", is_flag=True, help="Take a saddle or a maximum too.")
@click.option("--tolerance", type=float, help="By default a smooth problem goes to rounding.")
@many("--at", metavar="POINT", help="Print the fields there, as 0.5 or 0.5,1.")
@click.option("-o", "--output", metavar="FILE", help="Save it, or export it as .vtu, .xdmf, .csv or .npz.")
@together(NAMES, JSON, PLOT, DEVICE, FORCE)
def minimize(functional: str, given: Sequence[str], as_json: bool, **options: Any) -> None:
    """Find a local minimum of a formula or of a saved model.

    \b
    extremal minimize "u*sqrt(1 + u'^2)" --domain -1:1 --boundary "all: 0" \\
        --constraint "sqrt(1 + u'^2) = 3" --at 0 --plot chain.png
    """
    require_free(options["force"], options["output"], options["plot"], functional)
    is_export = check_output_suffix(options["output"], can_export=True)
    words = import_module("extremal.cli.words")
    J, domain, texts = _problem(functional, given, options)
    points = [[words.number(word) for word in point.split(",")] for point in options["at"]]
    if any(len(point) != domain.dim for point in points):
        raise ExtremalError(f"--at needs {domain.dim} coordinates, with commas between them.")
    solution = ex.minimize(
        J,
        domain,
        given={name: words.function(text, J.signature) for name, text in texts.items()},
        boundary=words.boundary(options["boundary"], J),
        constraints=words.constraints(options["constraints"], J),
        bounds=words.bounds(options["bounds"], J),
        start=[words.function(text, J.signature) for text in options["start"]] or None,
        **{name: options[name] for name in ("stationary", "tolerance", "device")},
    )
    if options["output"]:
        (ex.export_result if is_export else ex.save)(solution, options["output"])
    draw(solution, options["plot"])
    values = dict(zip(options["at"], solution(points).tolist() if points else [], strict=False))
    if as_json:
        facts = {name: getattr(solution, name) for name in ("kind", "value", "error", "multipliers")}
        return say(json.dumps(facts | {"at": values}))
    say(solution, f"multipliers: {', '.join(map(repr, solution.multipliers))}" if solution.multipliers else None)
    for point, row in values.items():
        say(", ".join(f"{name}({point}) = {value!r}" for name, value in zip(J.signature.fields, row, strict=True)))


@extremal.command()
@click.argument("file")
@TABLE
def info(file: str, **options: Any) -> None:
    """Say what a file holds: a dataset, a model, a solution, or arrays of your own."""
    say(*(f"{key}: {value}" for key, value in import_module("extremal.cli.facts").facts(file, options).items()))


def _problem(functional: str, given: Sequence[str], options: dict[str, Any]) -> tuple[Any, Any, dict[str, str]]:
    words = import_module("extremal.cli.words")
    texts = words.assignments(given, "s=cos(x)")
    domain = words.domain(*(options[name] for name in ("sides", "points", "rule", "periodic")))
    J = words.functional(functional, options["fields"], options["coordinates"], domain.dim, texts, options["params"])
    return J, domain, texts


def _data(path: str, options: dict[str, Any]) -> Any:
    names = ("arrays", "periodic", "smooth", "up_to_constant", "dynamics")
    table_options = {name: options[name] for name in ("separator", "decimal", "header")}
    return import_module("extremal.cli.arrays").dataset(path, table_options, *(options[name] for name in names))


def main(arguments: Sequence[str] | None = None) -> None:
    """An error is one line. The exit status is 2 for wrong usage, 130 after Ctrl-C, and otherwise 1."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: click.echo(f"Warning: {message}", err=True)
            sys.exit(extremal.main(arguments, "extremal", standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        sys.exit(0)
    except click.Abort:
        message, status = "Interrupted.", 130
    except click.ClickException as error:
        message, status = error.format_message(), 2
    except (ExtremalError, MemoryError) as error:
        message, status = str(error) or "Out of memory.", 1
        message = message.replace("overwrite=True", "--force").replace(
            "Declared are", "See --param and --given. Declared are"
        )
    click.echo(f"Error: {' '.join(message.split())}", err=True)
    sys.exit(status)
