"""The cache of compiled kernels: where it is kept, and what outdates it."""

import errno
import importlib
import itertools
import signal
import sys

import pytest
from numba.core import caching, codegen

from envwrap.jit import kernels

KERNEL = """
import numpy as np
from envwrap.jit.kernels import kernel
{imports}

@kernel(result=np.int64, title="it")
def tiny():
    return {answer}
"""
HELPER = """
from envwrap.jit.functions import inline

@inline
def answer():
    return {answer}
"""


@pytest.fixture
def run_kernel(tmp_path, monkeypatch, capsys):
    """As a new process would, from a module in `tmp_path`. Gives the result, and what was announced."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(caching.config, "CACHE_DIR", "")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))

    def run(answer, imports="", module="tiny"):
        path = tmp_path / f"{module.replace('.', '/')}.py"
        path.write_text(KERNEL.format(answer=answer, imports=imports))
        importlib.invalidate_caches()
        try:
            compiled = importlib.import_module(module).tiny.compiled
        finally:
            kernels._read_module.cache_clear()
            for name in [name for name in sys.modules if name.startswith("tiny")]:
                del sys.modules[name]
        result, said = compiled.ctypes(), capsys.readouterr().err
        assert compiled.cache_hits == (not said)
        return result, said

    return run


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


@pytest.mark.parametrize("is_cached", [False, True])
def test_ctrl_c_in_llvms_callback_arrives_and_loses_no_code(run_kernel, monkeypatch, capsys, is_cached):
    if is_cached:
        run_kernel(7)
    fetch = codegen.ll.ExecutionEngine._find_module_ptr  # both callbacks begin with it

    def interrupted(*arguments):
        monkeypatch.setattr(codegen.ll.ExecutionEngine, "_find_module_ptr", fetch)
        signal.raise_signal(signal.SIGINT)
        return fetch(*arguments)

    monkeypatch.setattr(codegen.ll.ExecutionEngine, "_find_module_ptr", interrupted)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            run_kernel(7)
    finally:
        signal.signal(signal.SIGINT, before)
    capsys.readouterr()
    assert run_kernel(7) == (7, "")


def with_other_code(data):
    """Machine code that still loads, but returns 123456790."""
    before, after = (number.to_bytes(4, "little") for number in (123456789, 123456790))
    return data.replace(before, after)


@pytest.mark.parametrize(
    ("files", "damage"),
    [
        *itertools.product(
            ["*.nbi", "*.nbc"],
            [lambda data: b"", lambda data: data[: len(data) // 2], lambda data: bytes(len(data))],
        ),
        ("*.nbi", lambda data: data.replace(b".nbc", b"/\0bc")),
        ("*.nbc", with_other_code),
    ],
)
def test_a_damaged_cache_is_compiled_again_and_mended(run_kernel, tmp_path, files, damage):
    run_kernel(123456789)
    (file,) = tmp_path.rglob(files)
    file.write_bytes(damage(file.read_bytes()))
    assert run_kernel(123456789) == (123456789, "envwrap: compiling it; later runs read it from a cache\n")
    assert run_kernel(123456789) == (123456789, "")


@pytest.mark.parametrize(
    ("imports", "call"),
    [
        ("from tiny_package.helpers import answer", "answer()"),
        ("from tiny_package import (\n    helpers,\n)", "helpers.answer()"),
        ("from .helpers import answer", "answer()"),
        ("from . import helpers as renamed", "renamed.answer()"),
        ("import tiny_package.helpers", "tiny_package.helpers.answer()"),
        ("from tiny_helpers import answer", "answer()"),
    ],
)
def test_an_edit_to_an_imported_helper_outdates_the_cache(run_kernel, tmp_path, imports, call):
    (tmp_path / "tiny_package").mkdir()
    for answer, compiles in [(7, True), (7, False), (8, True)]:
        for name in ("tiny_package/helpers.py", "tiny_helpers.py"):
            (tmp_path / name).write_text(HELPER.format(answer=answer))
        result, said = run_kernel(call, imports, "tiny_package.main")
        assert (result, bool(said)) == (answer, compiles)


def test_an_edit_to_a_constant_two_imports_away_outdates_the_cache(run_kernel, tmp_path):
    package = tmp_path / "tiny_package"
    package.mkdir()
    (package / "__init__.py").write_text("from . import helpers")  # a cycle, since helpers imports from it
    (package / "helpers.py").write_text("from . import values" + HELPER.format(answer="values.ANSWER"))
    for answer in (7, 8):
        (package / "values.py").write_text(f"ANSWER = {answer}")
        assert run_kernel("answer()", "from .helpers import answer", "tiny_package.main")[0] == answer


@pytest.mark.parametrize("tool", ["functions", "kernels", "numba_internals", "structs"])
def test_the_compiler_is_part_of_the_digest_of_a_module_that_does_not_import_it(tool):
    formulas = importlib.import_module("envwrap.backends.dmc.extras.rewards")
    digest, _ = kernels._read_module(f"envwrap.jit.{tool}")
    assert digest in kernels._source_digest(formulas.__name__)
