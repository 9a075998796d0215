"""What users may rely on, as facts under headings. `python -m envwrap_tests.public_api` pins new ones.

It never unpins one: a program written against a release must keep working. It also writes the manual's table
of options.
"""

import argparse
import ast
import collections
import dataclasses
import functools
import inspect
import json
import pkgutil
import re
import textwrap
from pathlib import Path

from envwrap import config, registry
from envwrap.backends import catalog
from envwrap.cli.main import build_parser
from envwrap.data.conversion.options import ConvertOptions
from envwrap.data.formats.registry import BUILT_IN
from envwrap.embed.published import MODELS
from envwrap.options import OPTIONS

PINNED = Path(__file__).with_suffix(".json")
OPTIONS_PAGE = PINNED.parents[1] / "docs/guides/options.md"
MODULES = ["envwrap", "envwrap.data", "envwrap.embed", "envwrap.wrappers"]
COMPAT = ["genrl:make", "sb3:SB3VecEnv", "torch:ToTorch"]
RETURNED = {
    "Wrapper.env_batch": "envwrap.core.batch:EnvBatch",
    "make_vec()": "envwrap.vector.vector_env:VectorEnv",
    "make_vec(api='dm_env')": "envwrap.vector.dm_env_api:DmVectorEnv",
    "make(api='dm_env')": "envwrap.wrappers.dm_env_api:DmEnv",
    "make(api='dm_env').step()": "envwrap.wrappers.dm_env_api:TimeStep",
}
NOT_CONSTRUCTED = {
    "envwrap.data.Output",
    "envwrap.data.Dataset",
    "envwrap.data.Episode",
    "envwrap.embed.VideoTextModel",
    *RETURNED,
}
OWN_DEFAULTS = ("obs_type", "time_limit", "normalize_actions", "img_size")


def parameters(function):
    """A positional one has its place in front, and a required one has no default."""
    for place, each in enumerate(
        p for p in inspect.signature(function).parameters.values() if p.name != "self"
    ):
        name = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, each.name)
        positional = each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
        yield f"{place}:" * positional + name + f"={each.default!r}" * (each.default is not each.empty)


def assigned_attributes(kind):
    for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(kind)))):
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            yield from [node.attr] * (ast.unparse(node.value) == "self")


def class_facts(heading, kind):
    own = [base for base in kind.__mro__ if base.__module__.startswith("envwrap.")]
    foreign = next(base for base in kind.__mro__ if base not in own)
    names = {name for base in own for name in (*vars(base), *assigned_attributes(base))}
    names = sorted(name for name in names if not name.startswith("_") and not hasattr(foreign, name))
    yield heading, [f"is {foreign.__name__}", *(f".{name}" for name in names)]
    if heading not in NOT_CONSTRUCTED and any("__init__" in vars(base) for base in own):
        yield heading, parameters(kind.__init__)
    for name in names:
        if inspect.isfunction(method := getattr(kind, name, None)) or inspect.ismethod(method):
            yield f"{heading}.{name}", parameters(method)


def python_facts():
    things = {heading: pkgutil.resolve_name(path) for heading, path in RETURNED.items()}
    for path in COMPAT:
        things[f"envwrap.compat.{path.replace(':', '.')}"] = pkgutil.resolve_name(f"envwrap.compat.{path}")
    for path in MODULES:
        module = pkgutil.resolve_name(path)
        names = dir(module) if "__dir__" in vars(module) else module.__all__
        yield path, names
        things |= {f"{path}.{name}": getattr(module, name) for name in names}
    for heading, thing in things.items():
        if inspect.isclass(thing):
            yield from class_facts(heading, thing)
        elif callable(thing):
            yield heading, parameters(thing)


def name_facts():
    yield "options of make", OPTIONS
    yield (
        "options of convert",
        [f"{field.name}={field.default!r}" for field in dataclasses.fields(ConvertOptions)],
    )
    yield "wrappers", [f"{name}={kind}" for name, kind in registry.BUILT_IN_WRAPPERS.items()]
    yield "formats", BUILT_IN
    yield "video models", MODELS
    yield "aliases of tasks", [f"{alias}={name}" for alias, name in catalog.aliases().items()]


def task_facts():
    for name, task in catalog.built_in_tasks().items():
        defaults = config.resolve(task, {}).recipe()
        own = " ".join(str(defaults.pop(key)) for key in ("name", *OWN_DEFAULTS))
        yield f"tasks: name {' '.join(OWN_DEFAULTS)}", [own]
        family = f"options of {name.split('_')[0]} tasks"
        yield family, [*task.option_names(), *(f"{key}={value}" for key, value in defaults.items())]


def command_facts(heading, parser):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, command in action.choices.items():
                yield heading, [name]
                yield from command_facts(f"{heading} {name}", command)
            continue
        for flag in action.option_strings or [action.dest.upper()]:
            takes = {None: " X", 0: ""}.get(action.nargs, f" X{action.nargs}") * bool(action.option_strings)
            default = f" ={action.default}" * (
                action.default not in (None, argparse.SUPPRESS) and action.nargs != 0
            )
            yield heading, [flag + takes + default, *(f"{flag} {choice}" for choice in action.choices or ())]


@functools.cache
def current():
    found = collections.defaultdict(set)
    for facts in (python_facts(), name_facts(), task_facts(), command_facts("$ envwrap", build_parser())):
        for heading, each in facts:
            found[heading].update(each)
    return {heading: facts for heading, facts in found.items() if facts}


def pinned():
    return {heading: set(facts) for heading, facts in json.loads(PINNED.read_text()).items()}


def beyond(these, those):
    extra = {heading: sorted(facts - those.get(heading, set())) for heading, facts in these.items()}
    return {heading: facts for heading, facts in extra.items() if facts}


def options_table():
    rows = [f"| `{name}` | {option.default_text} | {option.meaning} |" for name, option in OPTIONS.items()]
    return "\n".join(["| Option | Default | Meaning |", "|---|---|---|", *rows])


if __name__ == "__main__":
    table = re.compile(r"^\| Option \|.*?(?=\n\n)", re.MULTILINE | re.DOTALL)
    OPTIONS_PAGE.write_text(table.sub(lambda _: options_table(), OPTIONS_PAGE.read_text(), count=1))
    old, new = pinned(), current()
    both = {heading: sorted({*old.get(heading, ()), *new.get(heading, ())}) for heading in {*old, *new}}
    PINNED.write_text(json.dumps(both, indent=1, sort_keys=True) + "\n")
