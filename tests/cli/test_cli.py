"""The command, as a user types it."""

import json
import shlex
import subprocess
import sys

import numpy as np
import pytest
from scipy.io import savemat

import extremal as ex
from extremal.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(line))
        out, err = capsys.readouterr()
        assert stop.value.code == status, err
        return err if status else out

    return run


def test_help_and_derive_do_not_import_torch():
    code = """
import sys
from extremal.cli import main
for line in (["--help"], ["fit", "--help"], ["derive", "u*convolve(Gaussian(w), u)", "--param", "w"]):
    try:
        main(line)
    except SystemExit as stop:
        assert not stop.code
assert "torch" not in sys.modules
"""
    assert b"dJ/du = 2*convolve" in subprocess.run([sys.executable, "-c", code], check=True, capture_output=True).stdout


def test_derive(run):
    assert run("""derive "-k*u'^2/2 - s*u" --given s --param k=2""") == "dJ/du = k*u'' - s\n"
    assert run("derive 'u_x*v_t' --fields u,v --coordinates x,t --format latex").count("_{x t}") == 2
    assert json.loads(run("derive u^3 --format json"))["derivatives"] == {"u": {"text": "3*u^2", "latex": "3 u^{2}"}}


def test_from_a_formula_to_a_learned_minimum(run, tmp_path):
    poisson = """ "u'^2/2 - s*u" --domain -1:1 """
    families = '--family "Chebyshev(5).scaled(1 + x^2)" --given "s=Polynomials(3, scale=2)"'
    run(f"generate {poisson} --points 16 {families} -n 99 -o d.h5")
    assert "functional: -s*u + u'^2/2" in run("info d.h5")
    fitting = """fit d.h5 -o m.safetensors --model "NIF(symmetry='translation', hidden=(8, 8))" --tolerance 1e-5"""
    assert "Held out" in run(f"{fitting} --plot fit.png --checkpoint state")
    assert "--force" in run(fitting, 1)
    assert "steps: " in run("info state")
    assert "trained on: integrand, derivative" in run("info m.safetensors")
    assert json.loads(run("evaluate m.safetensors d.h5 --json"))["derivative"] < 1e-3
    assert "derivative: 0.000e+00" in run("""evaluate "k*u'^2 - s*u" d.h5 --param k=1/2""")
    line = "minimize m.safetensors --domain -1:1 --given s=1 --boundary 'all: 0' --at 0 --json -o u.safetensors"
    assert json.loads(run(line))["at"]["0"] == pytest.approx([0.5], abs=1e-3)
    assert "minimum" in run("info u.safetensors")
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            """ "u*sqrt(1 + u'^2)" --domain -1:1 --boundary "all: 0" --constraint "sqrt(1 + u'^2) = 3" --at 0""",
            -1.0052665233,
        ),
        (""" "u''^2/2 - q*u" --param q=8 --domain 0:1 --boundary "0: u=0; u'=0" --at 1""", 1),
        (""" "u_x^2 + u_y^2" --domain 0:pi --domain 0:1 --boundary "x=0: 0" --boundary "x = pi: 2" --at pi/2,0.3""", 1),
        (""" "u'^2 + (u + 1)^2" --domain 0:1 --bound u=-1/2: --start 1 --at 0.5""", -0.5),
    ],
)
def test_minimize(line, expected, run):
    assert float(run(f"minimize {line}").split("= ")[-1]) == pytest.approx(expected, abs=1e-7)


def test_own_arrays(run):
    x, t = np.linspace(0, 2 * np.pi, 32, endpoint=False)[:, None], np.linspace(0, 1, 41)
    values = sum(np.exp(-0.3 * k**2 * t) * np.sin(k * x + k) for k in (1, 2, 3))
    savemat("heat.mat", {"uu": values, "x": x, "tt": t})
    assert "uu: (32, 41) float64" in run("info heat.mat")
    grid = "heat.mat --array f=uu:x,t --array x=x --periodic"
    text = run(
        f"""fit {grid} --array t=tt --dynamics gradient --formula "a*u'^2" --param a=1 -o a.safetensors --distill"""
    )
    assert "a = 0.15" in text
    run(f"""fit {grid} --array output=uu:x,t --model "DeepONet(hidden=[4])" -o b.safetensors""")
    assert json.loads(run(f"evaluate b.safetensors {grid} --array output=uu:x,t --json"))["output"] < 1e-2
    assert "hidden: (4,)" in run("info b.safetensors")
    assert "It holds uu, x, tt" in run("fit heat.mat --array f=u:x,t -o c.safetensors", 1)
    assert "Name its axes" in run("fit heat.mat --array f=uu -o c.safetensors", 1)


GENERATE = "generate u^2 --domain 0:1 -n 3 -o d.h5 --family"


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("derive 'u +'", 1, "Cannot read"),
        ("derive", 2, "Missing argument"),
        ("derive u --fromat json", 2, "--fromat"),
        ("info nothing.h5", 1, "nothing.h5: No such file"),
        ("evaluate model.safetensors kept", 1, "kept"),
        (f"""{GENERATE} "__import__('os').remove('kept')" """, 1, "Expected one of"),
        (f"""{GENERATE} "Polynomials(open('kept', 'w'))" """, 1, "Cannot read"),
        (f"{GENERATE} 'Polynomials(3).sample()'", 1, "Expected one of"),
        (f"{GENERATE} 'Polynomials(size=3)'", 1, "argument"),
        (f"{GENERATE} 'Polynomials(3)' -o kept", 1, "--force"),
        (f"{GENERATE} 'Polynomials(3)' -o no/d.h5", 1, "No such file"),
        (f"{GENERATE} 'Polynomials(3)' --device cuda:99", 1, "no cuda:99"),
        ("minimize u^2 --domain 0,1", 1, "0:2\\*pi"),
        ("minimize u^2 --domain 0:1 -o kept", 1, "--force"),
        ("minimize u^2 --domain 0:1 --plot a.doc", 1, ".png"),
        ("minimize u^2 --domain 0:1 --plot q.png -o ./q.png", 1, "two purposes"),
        ("fit kept -o kept --force", 1, "two purposes"),
        ("minimize u^2 --domain 0:1 --device mps", 1, "float64"),
        ("minimize u_x^2 --domain 0:1 --boundary 0:0 --boundary 0:1", 1, "twice"),
        ("minimize u --domain 0:1", 1, "without bound"),
    ],
)
def test_an_error_is_one_line_and_harms_nothing(line, status, message, run, tmp_path):
    (tmp_path / "kept").write_text("mine")
    (error,) = run(line, status).splitlines()
    assert error.startswith("Error: ")
    assert message.replace("\\", "") in error
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_force_overwrites(run):
    run(f"{GENERATE} 'Polynomials(3)'")
    run(f"{GENERATE} 'Polynomials(3)' -n 4 --force")
    assert len(ex.load("d.h5")) == 4


def test_several_trajectories_in_one_array(run, tmp_path):
    x, t = np.linspace(0, 2 * np.pi, 16, endpoint=False), np.linspace(0, 0.2, 21)
    motions = [np.exp(-k * k * t[:, None]) * np.sin(k * x) for k in (1, 2)]
    np.savez(tmp_path / "heat.npz", u=motions, x=x, t=t)
    arrays = "--array f=u:batch,t,x --array x=x --array t=t --periodic --dynamics gradient"
    assert json.loads(run(f"evaluate u_x^2/2 heat.npz {arrays} --json"))["derivative"] < 1e-8


def test_columns_of_a_table_and_arrays_of_other_files(run, tmp_path):
    x, slopes = np.linspace(0, 1, 9), np.array([1.0, 2, 3])
    rows = [";".join(f"{value:.4f}".replace(".", ",") for value in row) for row in np.outer(x, [1, *slopes])]
    (tmp_path / "lines.csv").write_text("\n".join(["Three lines", "X (m);a;b;c", *rows]))
    np.save("energies.npy", slopes**2)
    assert run("info lines.csv").splitlines()[:2] == ["X (m): (9,) float64", "a: (9,) float64"]
    for selector in ("1..", "a,b,c", "a,2,c@lines.csv"):
        arrays = f"--array x=x --array f={selector}:x,batch --array value=@energies.npy"
        assert json.loads(run(f"""evaluate "u'^2" lines.csv {arrays} --json"""))["value"] < 1e-12
    (tmp_path / "one.csv").write_text("1,5\n2,25\n")
    assert "ambiguous" in run("info one.csv", 1)
    assert run("info one.csv --decimal ,") == "0: (2,) float64\n"


def test_output_suffix_selects_an_export(run, tmp_path):
    command = """minimize "u'^2/2 - u" --domain 0:1 --boundary "all: 0" -o """
    run(command + "u.csv")
    x, u = np.loadtxt("u.csv", delimiter=",", skiprows=1).T
    np.testing.assert_allclose(u, x * (1 - x) / 2, atol=1e-13)
    assert "another format" in run(command + "u.vtk", 1)
    assert "another format" in run("fit missing.h5 -o model.csv", 1)
