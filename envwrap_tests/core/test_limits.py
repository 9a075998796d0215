import inspect
import re

import pytest

import envwrap
from envwrap import wrappers
from envwrap.core.checks import check_int
from envwrap.core.limits import LIMITS
from envwrap.options import OPTIONS
from envwrap.render.mujoco.imports import mujoco
from envwrap_tests.support.both_ways import small_model
from envwrap_tests.support.helpers import ROOT

ABSURD = 10**30
# Options of `make` that take an integer which is not a size.
NOT_SIZES = {"seed", "cameras", "embed_device"}


def test_the_manuals_table_is_that_of_the_code():
    text = (ROOT / "docs/reference/limits.md").read_text(encoding="utf-8")
    stated = {
        name.strip("` ").lower().replace(" ", "_"): int(most.replace(",", ""))
        for names, most in re.findall(r"^\| (.+?) \|.+\| ([\d,]+) \|$", text, re.MULTILINE)
        for name in names.split(",")
    }
    assert stated == LIMITS


@pytest.mark.parametrize("name", ["max_episodes", "--max-episodes", "In this call, max_episodes"])
def test_a_limit_itself_is_allowed(name):
    most = LIMITS["max_episodes"]
    assert check_int(name, most) == most
    with pytest.raises(ValueError, match=f"from 1 to {most}"):
        check_int(name, most + 1)


@pytest.mark.parametrize(
    "name", sorted({name for name, each in OPTIONS.items() if int in each.types} - NOT_SIZES)
)
def test_every_size_among_the_options_has_a_limit(name):
    with pytest.raises(ValueError, match=f"{name} must be a whole number, from 1 to"):
        envwrap.make("counter", **{name: ABSURD})


@pytest.mark.parametrize("kind", ["ActionChunk", "ActionRepeat", "FrameStack", "TimeLimit"])
def test_every_size_of_a_wrapper_has_a_limit(make, kind):
    parameters = inspect.signature(getattr(wrappers, kind)).parameters.values()
    sizes = [each.name for each in parameters if "int" in str(each.annotation)]
    assert sizes
    for name in sizes:
        with pytest.raises(ValueError, match=r"from \d+ to"):
            getattr(wrappers, kind)(make("drift"), **dict.fromkeys(sizes, 1) | {name: ABSURD})


CALLS = {
    "num_envs": lambda size: envwrap.make_vec("counter", size),
    "workers": lambda size: envwrap.make_vec("counter", 2, workers=size),
    "cameras": lambda size: envwrap.make("dmc_cartpole_swingup", cameras=[0] * size),
    "num_poles": lambda size: envwrap.make("dmc_cartpole_three_poles", num_poles=size),
    "episodes": lambda size: envwrap.evaluate("random", "counter", size),
    "attempts": lambda size: envwrap.collect("counter", "unused", attempts=size),
    "max_geom": lambda size: envwrap.Renderer(small_model(), max_geom=size),
    "threads": lambda size: envwrap.Renderer(small_model(), threads=size),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_size_past_its_limit_is_refused(name):
    with pytest.raises(ValueError, match=f"{name} must be a whole number, from . to {LIMITS[name]};"):
        CALLS[name](LIMITS[name] + 1)


def test_the_most_poles_work(make):
    env = make("dmc_cartpole_three_poles", num_poles=LIMITS["num_poles"], seed=0)
    env.reset()
    assert env.step([0.0])[0].shape == (2 + 3 * LIMITS["num_poles"],)


@pytest.mark.parametrize("size", ['width="{}" height="2"', 'width="2" height="{}"'])
def test_a_texture_past_the_limit_is_refused_each_time(size):
    def renderer_for(side):
        texture = f'<texture name="t" type="2d" builtin="checker" {size.format(side)}/>'
        model = small_model(asset=f'{texture}<material name="m" texture="t"/>', floor='material="m"')
        renderer, data = envwrap.Renderer(model, 16, 16), mujoco.MjData(model)
        mujoco.mj_forward(model, data)
        renderer.update_scene(data, 0)
        return renderer

    assert renderer_for(LIMITS["texture_side"]).render().any()
    renderer = renderer_for(70_000)
    for _ in range(2):
        with pytest.raises(ValueError, match=r"texture of .*70000"):
            renderer.render()
