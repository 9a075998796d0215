"""The stacks whose snapshots are stored in `release_0_1/snapshots/`.

Their classes' names and attributes are part of those files, so leave them as they are.
"""

import gymnasium

import envwrap
from envwrap_tests.support.helpers import ROOT
from envwrap_tests.support.toy_models import Brightness
from envwrap_tests.support.toys import Bonus

STORED = ROOT / "envwrap_tests" / "release_0_1"
RANGES = STORED / "ranges"


class Shaping(gymnasium.Wrapper):
    """Declares no state, and holds the physics, the env's generator and one of envwrap's own objects."""

    def __init__(self, env):
        super().__init__(env)
        self.physics, self.stats = env.physics, envwrap.wrappers.RunningStats()

    def reset(self, **arguments):
        result = self.env.reset(**arguments)
        self.rng = self.np_random
        return result

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        self.stats.count += 1
        return observation, reward + self.physics.data.qpos[0] + self.rng.random() + self.stats.count, *rest


class DoubledStack(envwrap.wrappers.FrameStack):
    """A user's subclass of a built-in wrapper."""

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, 2 * reward, *rest


def every_option(folder):
    return envwrap.make(
        "dmc_cartpole_swingup",
        obs_type="both",
        img_size=12,
        action_repeat=2,
        frame_stack=2,
        time_limit=10,
        normalize_obs=True,
        normalize_reward=True,
        record=folder,
        wrappers=["episode_statistics"],
    )


def every_named_wrapper(folder):
    wrappers = [
        ("time_limit", {"limit": 20}),
        ("action_repeat", {"repeat": 2}),
        "flatten_observation",
        ("pixels", {"img_size": 8, "keep_state": True}),
        ("observation_dtype", {"dtype": "float64"}),
        ("action_dtype", {"dtype": "float64"}),
        "normalize_action",
        "clip_action",
        ("recorder", {"folder": folder}),
        "normalize_observation",
        ("normalize_reward", {"gamma": 0.9}),
        ("frame_stack", {"count": 2}),
        ("action_chunk", {"obs_steps": 2, "action_steps": 2}),
        "episode_statistics",
    ]
    return envwrap.make("dmc_cartpole_swingup", obs_type="dict", wrappers=wrappers)


def embedding(folder):
    prompt = ("prompt_reward", {"text": "1 2 3 4 5 6 7 8"})
    return envwrap.make("counter", obs_type="pixels", img_size=8, embed=Brightness(), wrappers=[prompt])


def deferred_embedding(folder):
    options = {"embed": Brightness(), "embed_size": 8, "embed_deferred": True, "time_limit": 10}
    return envwrap.make("counter", **options)


def ranges(folder):
    """A recipe holds the path, so it is relative."""
    return envwrap.make("drift", normalize_obs="ranges", normalize_actions="ranges")


def users_wrappers(folder):
    envwrap.register_wrapper("bonus", Bonus)
    wrappers = [Shaping, ("bonus", {"size": 0.5}), (DoubledStack, {"count": 2}), "episode_statistics"]
    return envwrap.make("dmc_cartpole_swingup", wrappers=wrappers)


def gymnasium_env(folder):
    return envwrap.wrap(gymnasium.make("CartPole-v1"), frame_stack=2, wrappers=["one_hot_action"])


def dm_control_env(folder):
    from dm_control import suite

    return envwrap.wrap(suite.load("pendulum", "swingup"), action_repeat=2)


def vector(folder):
    return envwrap.make_vec("dmc_cheetah_run", 2, frame_stack=2, normalize_obs=True, time_limit=9)


def task(name, **options):
    return lambda folder: envwrap.make(name, **options)


STACKS = {
    **{
        build.__name__: build
        for build in (
            every_option,
            every_named_wrapper,
            embedding,
            deferred_embedding,
            ranges,
            users_wrappers,
            gymnasium_env,
            dm_control_env,
            vector,
        )
    },
    "fish": task("dmc_fish_swim"),
    "lqr": task("dmc_lqr_lqr_2_1"),
    "composer": task("dmc_manipulation_reach_site_features"),
    "cartpole_options": task("dmc_cartpole_three_poles", num_poles=4, sparse=True),
    "kitchen": task("kitchen_kettle"),
    "pusht": task("pusht", obs_type="states"),
    "ravens": task("ravens_block_insertion", obs_type="states", time_limit=12),
    "tabletop": task("tabletop_push_button", obs_type="states", variation=1),
}
