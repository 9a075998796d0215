"""Rules for the source that no linter checks."""

import ast
import graphlib
import inspect
import pkgutil
import re

import pytest

from envwrap_tests.public_api import COMPAT, MODULES, current
from envwrap_tests.support.helpers import ROOT, run_python

SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path.read_text("utf-8")
    for path in (ROOT / "envwrap").rglob("*.py")
}


def imports_of(module):
    """envwrap's modules that one names, in a statement or as text, but not those for type checkers alone."""
    tree = ast.parse(SOURCES[module])
    for node in ast.walk(tree):
        if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
            node.body = []
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield inner if (inner := f"{node.module}.{alias.name}") in SOURCES else node.module
        elif isinstance(node, ast.Constant) and re.fullmatch(r"envwrap\.[\w.]+(:\w+)?", str(node.value)):
            yield node.value.partition(":")[0]


def test_no_imports_run_in_a_circle():
    """The package itself is left out: it loads each public name only when that is asked for."""
    modules = SOURCES.keys() - {"envwrap"}
    graph = {module: modules & set(imports_of(module)) - {module} for module in modules}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(modules)


def test_every_module_and_class_has_a_docstring():
    lacking = [
        (module, getattr(node, "name", ""))
        for module, source in SOURCES.items()
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Module | ast.ClassDef) and not ast.get_docstring(node)
    ]
    assert lacking == []


def public_callables():
    paths = [f"{module}:{name}" for module in MODULES for name in sorted(current()[module])]
    return [
        path
        for path in paths + [f"envwrap.compat.{each}" for each in COMPAT]
        if callable(pkgutil.resolve_name(path))
    ]


def test_public_docstrings_give_every_argument():
    lacking = []
    for path in public_callables():
        pinned = current().get(path.replace(":", "."), ())
        names = {re.match(r"(?:\d+:)?(\w*)", fact)[1] for fact in pinned if not fact.startswith("is ")} - {""}
        text = inspect.getdoc(pkgutil.resolve_name(path))
        lacking += [(path, name) for name in names if not re.search(rf"^ +{name}: ", text, re.MULTILINE)]
    assert lacking == []


def test_no_message_below_the_command_line_names_a_flag():
    named = [
        (module, text.value)
        for module, source in SOURCES.items()
        if not module.startswith("envwrap.cli")
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Raise)
        for text in ast.walk(node)
        if isinstance(text, ast.Constant) and re.search(r"(^|[ `])--[a-z]", str(text.value))
    ]
    assert named == []


def test_no_test_file_imports_another():
    pattern = re.compile(r"^\s*(from|import) envwrap_tests\S*(\.| import )test_", re.MULTILINE)
    assert [
        path for path in (ROOT / "envwrap_tests").rglob("*.py") if pattern.search(path.read_text("utf-8"))
    ] == []


@pytest.mark.slow
def test_nothing_that_is_posix_only_runs_at_import():
    """Other libraries are loaded first, and envwrap's modules again once POSIX's names are gone."""
    code = """
        import importlib, os, select, signal, sys

        def load_all():
            for name in sys.argv[1:]:
                importlib.import_module(name)

        load_all()
        for name in [name for name in sys.modules if name.partition(".")[0] == "envwrap"]:
            del sys.modules[name]
        sys.modules.update(dict.fromkeys(["fcntl", "resource", "termios", "pwd", "grp"]))
        for name in ("sysconf", "fork", "register_at_fork", "sched_getaffinity", "memfd_create", "pread"):
            delattr(os, name)
        del select.poll, select.POLLIN, signal.SIGKILL
        load_all()
        print("loaded")
    """
    modules = [name for name in SOURCES if not name.endswith("__main__") and "backends.rlbench" not in name]
    assert run_python(code, *modules).stdout.split()[-1] == "loaded"
