"""A Numba or llvmlite that lacks the private API that envwrap uses is refused as it loads."""

import pkgutil
import runpy
import sys

import llvmlite
import numba
import pytest

from envwrap.jit import numba_internals
from envwrap_tests.support.helpers import ROOT


def assert_refused(missing):
    with pytest.raises(ImportError, match=missing) as refusal:
        runpy.run_path(numba_internals.__file__)
    installed = f"numba {numba.__version__} with llvmlite {llvmlite.__version__}"
    assert all(part in str(refusal.value) for part in (installed, *numba_internals.SUPPORTED))


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        ("numba.core.caching", "InTreeCacheLocator"),
        ("numba.core.caching:Cache", "_index_key"),
        ("numba.core.codegen:CPUCodeLibrary", "_finalize_final_module"),
        ("numba.core.compiler", "compile_extra"),
        ("numba.core.base:BaseContext", "call_internal_no_propagate"),
        ("llvmlite.ir", "StoreInstr"),
    ],
)
def test_a_missing_name_gives_the_installed_and_the_supported_versions(monkeypatch, owner, name):
    monkeypatch.delattr(pkgutil.resolve_name(owner), name)
    assert_refused(name)


def test_a_missing_module_is_refused(monkeypatch):
    monkeypatch.setitem(sys.modules, "numba.core.ccallback", None)
    assert_refused("ccallback")


def test_a_renamed_attribute_of_instances_is_refused(monkeypatch):
    monkeypatch.setattr("numba.core.ccallback.CFunc.__init__", lambda self: None)
    assert_refused(r"CFunc\._cache")


def test_the_supported_versions_are_those_of_setup_cfg():
    assert set(numba_internals.SUPPORTED) <= set((ROOT / "setup.cfg").read_text().split())
