"""What can be said of an install without making one. `python -m benchmarks.installs` makes them."""

import ast
import errno
import re
import sys
import types
from importlib import metadata

import numpy as np
import pytest
from numba.core import caching

from benchmarks import installed_jobs, installs
from envwrap.cli import doctor
from envwrap.cli.main import main
from envwrap.core import extras
from envwrap.jit import kernels
from envwrap_tests.support.helpers import ROOT


def canonical(name):
    return re.sub(r"[-_.]+", "-", name).lower()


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
    assert set().union(*found.values()) == declared


def test_the_extras_are_those_of_setup_cfg():
    declared = {name: installs.lower_bounds(name, base=False) for name in installs.EXTRAS}
    assert declared == extras.EXTRAS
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


@pytest.mark.slow
def test_doctor_names_each_gap_and_its_remedy(capsys, tmp_path, monkeypatch):
    (tmp_path / "imageio_ffmpeg.py").write_text("raise ImportError('no ffmpeg here')")
    (tmp_path / "torch.py").write_text("raise OSError('torch is damaged')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    wanted = {"zarr": {"zarr": "10"}}
    for name in set(extras.EXTRAS) - {"pusht", "torch"}:
        monkeypatch.setitem(extras.EXTRAS, name, wanted.get(name, {"absent": "1"}))
    assert set(doctor._EXTRA_TRIALS) == set(extras.EXTRAS)
    assert main(["doctor"]) == 1
    report = capsys.readouterr().out
    assert "ok       fast renderer" in report and "ok       extra pusht" in report
    assert "native renderer on osmesa" in report and "mujoco 4." in report
    assert re.search(r"BROKEN   video: .*no ffmpeg here\n +mend: pip install .*imageio-ffmpeg", report)
    assert re.search(r"optional extra torch: .*damaged\n +mend: pip install --force-reinstall torch", report)
    assert re.search(r'optional extra ray: absent is not installed\n +mend: pip install "absent>=1"', report)
    assert re.search(
        r'optional extra zarr: zarr 3\S+ is older than 10\n +mend: pip install "zarr>=10"', report
    )


@pytest.fixture
def run_kernel(tmp_path, monkeypatch, capsys):
    """As a new process would, from a package in `tmp_path`. Gives the result, and what was announced."""
    monkeypatch.setattr(kernels, "_PACKAGE", tmp_path)
    monkeypatch.setattr(caching.config, "CACHE_DIR", "")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))

    def run(answer):
        source = tmp_path / "tiny.py"
        source.write_text(f"def tiny():\n    return {answer}\n")
        kernels._source_digest.cache_clear()
        module = types.ModuleType("envwrap.tiny")
        monkeypatch.setitem(sys.modules, module.__name__, module)
        exec(compile(source.read_text(), source, "exec"), vars(module))
        kernel = kernels.kernel(result=np.int64, title="it")(module.tiny)
        result, said = kernel.compiled.ctypes(), capsys.readouterr().err
        assert kernel.compiled.cache_hits == (not said)
        return result, said

    yield run
    kernels._source_digest.cache_clear()


def refuse(*arguments, **options):
    raise OSError(errno.EROFS, "Read-only file system")


def test_the_home_holds_the_cache_of_a_read_only_package(run_kernel, tmp_path):
    (tmp_path / "__pycache__").touch()  # a file in the folder's place stops root too
    assert run_kernel(7) == (7, "envwrap: compiling it; later runs read it from a cache\n")
    assert run_kernel(7) == (7, "")
    assert any((tmp_path / "home").rglob("*.nbc"))


def test_with_nowhere_to_write_each_run_compiles_and_says_why(run_kernel, tmp_path):
    (tmp_path / "__pycache__").touch()
    (tmp_path / "home").touch()
    for _ in range(2):
        answer, said = run_kernel(7)
        assert answer == 7 and "set NUMBA_CACHE_DIR" in said


def test_a_cache_that_has_become_read_only_is_still_read(run_kernel, monkeypatch):
    run_kernel(7)
    monkeypatch.setattr(caching.tempfile, "TemporaryFile", refuse)  # how Numba tries a folder
    assert run_kernel(7) == (7, "")


def test_a_failed_write_does_not_bring_back_older_code(run_kernel, monkeypatch):
    run_kernel(7)
    monkeypatch.setattr(caching.IndexDataCacheFile, "_save_data", refuse)
    assert [run_kernel(8)[0] for _ in range(2)] == [8, 8]
