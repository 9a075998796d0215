"""What can be said of an install without making one. `python -m benchmarks.installs` makes them."""

import ast
import re
import sys
import tomllib
from importlib import metadata

import pytest

from benchmarks import installed_jobs, installs
from benchmarks.installs import canonical
from envwrap.backends.mujoco import gl_choice
from envwrap.cli import doctor
from envwrap.cli.main import main
from envwrap.core import extras
from envwrap.core.environ import Trial
from envwrap_tests.support.helpers import ROOT, run_python


def imported_modules():
    """By a statement, or by name in a call such as `import_module("ray")`."""
    for path in (ROOT / "envwrap").rglob("*.py"):
        source = path.read_text(encoding="utf-8")
        yield from re.findall(r'\b(?:import_module|find_spec|import_optional)\(f?"(\w+)', source)
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module


def test_what_is_imported_is_declared_and_the_reverse():
    by_hand = {"rlbench", "pyrep"}
    modules = {name.partition(".")[0] for name in imported_modules()}
    modules -= {"envwrap", *by_hand, *sys.stdlib_module_names}
    providers = metadata.packages_distributions()
    declared = {canonical(name) for name in installs.lower_bounds("all")}
    found = {module: declared & set(map(canonical, providers.get(module, [module]))) for module in modules}
    assert [module for module, names in found.items() if not names] == []
    assert declared - set().union(*found.values()) == {"imageio", "packaging"}  # Gymnasium's MuJoCo envs


def test_the_extras_are_those_of_setup_cfg():
    declared = {name: installs.lower_bounds(name, base=False) for name in installs.EXTRAS}
    assert declared == {name: extras.installed_extras()[name] for name in declared}
    assert installs.lower_bounds("all") == installs.lower_bounds(*declared)
    assert set(installed_jobs.JOBS) == set(declared)


def test_every_dependency_has_a_tested_version():
    pinned = re.findall(r"^(.+)==", (ROOT / "constraints.txt").read_text(), re.MULTILINE)
    assert set(map(canonical, installs.lower_bounds("all"))) - set(map(canonical, pinned)) == set()


def test_a_missing_library_is_asked_for_by_name():
    with pytest.raises(
        ImportError, match=r"absent, from the extra 'lerobot'. Run: pip install \"av>=\d+\" \"pya"
    ):
        extras.require_installed("absent", "lerobot")


def test_the_light_install_has_the_same_files_and_the_same_caps():
    folder = ROOT / installs.LIGHT
    light = tomllib.loads((folder / "pyproject.toml").read_text())
    needs, full = dict(line.split(">=") for line in light["project"]["dependencies"]), installs.lower_bounds()
    assert needs == {"mujoco": "3.3", "numpy": "1.26", "numba": full["numba"], "llvmlite": full["llvmlite"]}
    assert (folder / "envwrap").resolve() == ROOT / "envwrap"
    data = ", ".join(light["tool"]["setuptools"]["package-data"]["envwrap"])
    assert data == installs.SETUP["options.package_data"]["envwrap"]


@pytest.mark.slow
def test_the_light_install_says_which_install_the_rest_needs():
    code = """
        from envwrap.core import extras
        extras.installed_version = {"envwrap-render": "1"}.get
        import envwrap
        from envwrap.cli.main import main
        for name in envwrap.__all__:
            try:
                print(getattr(envwrap, name).__name__)
            except ImportError as error:
                assert "needs the full install" in str(error)
        print(main(["--traceback", "collect", "pusht"]))
    """
    done = run_python(code)
    assert done.stdout == "Renderer\nreplace_gl\n1\n" and "needs the full install" in done.stderr


@pytest.mark.parametrize(
    ("driver", "is_software"),
    [("llvmpipe (LLVM 15.0.6, 256 bits)", True), ("NVIDIA GeForce RTX 4090/PCIe/SSE2", False)],
)
def test_doctor_says_when_opengl_is_software(driver, is_software, monkeypatch):
    monkeypatch.setattr(gl_choice, "failure_of", lambda backend: None)
    monkeypatch.setattr(gl_choice, "driver_of", lambda backend: Trial(driver, None))
    title = next(doctor._gl_findings()).title
    assert driver in title and ("is software" in title) == is_software


@pytest.mark.slow
def test_doctor_names_each_gap_and_its_remedy(capsys, tmp_path, monkeypatch):
    (tmp_path / "imageio_ffmpeg.py").write_text("raise ImportError('no ffmpeg here')")
    (tmp_path / "torch.py").write_text("raise OSError('torch is damaged')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    wanted = {"zarr": {"zarr": "10"}}
    for name in set(installs.EXTRAS) - {"pusht", "torch"}:
        monkeypatch.setitem(extras.installed_extras(), name, wanted.get(name, {"absent": "1"}))
    assert set(doctor._EXTRA_TRIALS) == set(installs.EXTRAS)
    assert main(["doctor"]) == 1
    report = capsys.readouterr().out
    assert "ok       fast renderer" in report and "ok       extra pusht" in report
    assert "native renderer on osmesa" in report and "mujoco 4." in report
    assert gl_choice.failure_of("osmesa") or re.search(r"osmesa: \w+.*\n +This OpenGL is software", report)
    assert re.search(r"BROKEN   video: .*no ffmpeg here\n +fix: pip install .*imageio-ffmpeg", report)
    assert re.search(r"optional extra torch: .*damaged\n +fix: pip install --force-reinstall torch", report)
    assert re.search(r'optional extra ray: absent is not installed\n +fix: pip install "absent>=1"', report)
    assert re.search(
        r'optional extra zarr: zarr 3\S+ is older than 10\n +fix: pip install "zarr>=10"', report
    )
