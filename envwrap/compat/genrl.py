"""A drop-in replacement for GenRL's `envs.main.make`. `docs/moving/genrl.md` lists the differences."""

from typing import Any

import numpy as np
from gymnasium import spaces

import envwrap
from envwrap.backends.catalog import aliases
from envwrap.core.checks import check_choice, check_int
from envwrap.core.spaces import EMBEDDING_KEY
from envwrap.core.tree import get_in
from envwrap.embed.embedder import EpisodeFrames, embed_frames
from envwrap.embed.frames import DEFAULT_FRAME_SIZE
from envwrap.embed.protocol import Embeddings
from envwrap.wrappers.dm_env_api import DmEnv, TimeStep
from envwrap.wrappers.video_embedding import find_embedding

__all__ = ["make"]

_FLAGS = ("is_first", "is_last", "is_terminal")


class _Env:
    """An env in GenRL's interface: `reset` and `step` return a time step and a dict of the same values.

    `env` is the stack behind it, in dm_env's interface.
    """

    def __init__(self, name: str, options: dict[str, Any]) -> None:
        self._name, self._options = name, options
        self._build()
        self.act_space = {"action": self.env.env.action_space}
        self._paths = self._entries()
        own = {key: get_in(self.env.env.observation_space, path) for key, path in self._paths.items()}
        flags = {flag: spaces.Box(0, 1, (), np.bool_) for flag in _FLAGS}  # type: ignore[arg-type]
        self.obs_space = {"observation": own["observation"], **flags, **own}

    def _build(self) -> None:
        self.env: DmEnv = envwrap.make(self._name, api="dm_env", **self._options)

    def _entries(self) -> dict[str, tuple[str, ...]]:
        """Return the path of each entry of GenRL's dict within the stack's observation."""
        return {"observation": ()}

    @property
    def physics(self) -> Any:
        return self.env.physics

    def observation_spec(self) -> Any:
        return get_in(self.env.observation_spec(), self._paths["observation"])

    def action_spec(self) -> Any:
        return self.env.action_spec()

    def reward_spec(self) -> Any:
        return self.env.reward_spec()

    def discount_spec(self) -> Any:
        return self.env.discount_spec()

    def reset(self) -> tuple[TimeStep, dict[str, Any]]:
        return self._convert(self.env.reset())

    def step(self, action: Any) -> tuple[TimeStep, dict[str, Any]]:
        """Take an action. As in dm_env, a step outside an episode starts one."""
        return self._convert(self.env.step(action))

    def _convert(self, step: TimeStep) -> tuple[TimeStep, dict[str, Any]]:
        """Return GenRL's pair of a time step and a dict, with the action as it was clipped."""
        space: Any = self.act_space["action"]
        if step.first():
            step = step._replace(reward=0.0, discount=1.0)
        else:
            step = step._replace(action=step.action.clip(space.low, space.high))
        entries = {key: np.array(get_in(step.observation, path)) for key, path in self._paths.items()}
        return step._replace(observation=get_in(step.observation, self._paths["observation"])), {
            "reward": float(step.reward),
            "is_first": step.first(),
            "is_last": step.last(),
            "is_terminal": bool(step.last() and step.discount == 0),
            **entries,
            "action": step.action.copy(),
            "discount": float(step.discount),
        }

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()


class _Kitchen(_Env):
    """The Kitchen, whose dict also has the state vector, and which has a mode for evaluation."""

    def _entries(self) -> dict[str, tuple[str, ...]]:
        if self._options["obs_type"] == "states":
            return {"observation": (), "state": ()}
        return {"observation": ("pixels",), "state": ("state",)}

    def eval_mode(self) -> None:
        """Make the reward sparse and let success end the episode, from the next reset on."""
        if self._options.get("mode") != "eval":
            self.env.close()
            self._options = self._options | {"mode": "eval", "reward": "sparse"}
            self._build()


class _Embedding(_Env):
    """An env whose dict also has "clip_video", which is zero while `accumulate` is set."""

    def __init__(self, name: str, options: dict[str, Any]) -> None:
        super().__init__(name, options)
        self.accumulate = self._embedding._deferred

    def _build(self) -> None:
        """Build the stack, and keep its embedding wrapper from reporting vectors in the last info."""
        super()._build()
        embedding = find_embedding(self.env.env)
        assert embedding
        self._embedding, embedding._reports_at_end = embedding, False
        self._handed_out: tuple[EpisodeFrames | None, int] = None, 0
        self.n_frames, self.viclip_emb_dim = embedding._embedder.num_frames, embedding._embedder.size

    def _entries(self) -> dict[str, tuple[str, ...]]:
        """Add the embedding. The stack's observation is then a dict, even if it would have been flat."""
        flat = ("pixels" if self._options["obs_type"] == "pixels" else "state",)
        entries = {key: path or flat for key, path in super()._entries().items()}
        return entries | {EMBEDDING_KEY: (EMBEDDING_KEY,)}

    def _convert(self, step: TimeStep) -> tuple[TimeStep, dict[str, Any]]:
        """Fill in this step's vector, if the stack defers them and `accumulate` has been turned off."""
        step, obs = super()._convert(step)
        if self._embedding._deferred and not self.accumulate:
            obs[EMBEDDING_KEY] = self._embedding._track(()).vectors()[-1].copy()
        return step, obs

    def process_accumulate(self, process_at_once: int = 4) -> tuple[list[Embeddings], str]:
        """Return the vector of each observation since the reset or the last call, and their key."""
        if not self._embedding._deferred:
            raise ValueError("With embed_deferred=False nothing is accumulated: each obs has its vector.")
        self._embedding._embedder.batch_size = check_int("process_at_once", process_at_once)
        track = self._embedding._track(())
        first = self._handed_out[1] if self._handed_out[0] is track else 0
        vectors = track.vectors()
        self._handed_out = track, len(vectors)
        return list(vectors[first:]), EMBEDDING_KEY

    def process_episode(self, obs: Any, process_at_once: int = 8) -> Embeddings:
        """Return a vector for each of an episode's frames. The first `n_frames - 1` are zero."""
        stride = self._options.get("embed_stride") or 1
        return embed_frames(self._embedding.video_model, obs, stride=stride, batch_size=process_at_once)


class _KitchenEmbedding(_Embedding, _Kitchen):
    """The Kitchen with embeddings."""


def _task_name(name: str) -> str:
    """Return envwrap's name for one of GenRL's tasks."""
    known = [*envwrap.names("dmc_"), *aliases(), *envwrap.names("kitchen_")]
    by_short_name = {full.removeprefix("dmc_"): full for full in known}
    return by_short_name[check_choice("task", name, by_short_name)]


def make(
    name: str,
    obs_type: str,
    action_repeat: int,
    seed: int,
    img_size: int = 64,
    viclip_encode: bool = False,
    clip_hd_rendering: bool = False,
    device: Any = None,
    **options: Any,
) -> _Env:
    """Build an env as GenRL's `make` does.

    Args:
        name: GenRL's name of the task, such as "walker_walk" or "kitchen_kettle".
        obs_type: "states" or "pixels".
        action_repeat: How many control steps each action is held for.
        seed: The seed of the first reset.
        img_size: The side of observed images.
        viclip_encode: Add video embeddings, by default InternVideo2's.
        clip_hd_rendering: Render frames of 224x224 for the video model.
        device: The torch device of the video model.
        **options: Further options of `envwrap.make`.

    Returns:
        An env whose `reset` and `step` return a time step and a dict.

    Raises:
        ValueError: The name or an option is unknown, or a value is wrong.
    """
    check_choice("obs_type", obs_type, ["states", "pixels"])
    task = _task_name(name)
    options |= {"obs_type": obs_type, "action_repeat": action_repeat, "seed": seed, "img_size": img_size}
    embeds = viclip_encode or options.get("embed") is not None
    if embeds:
        defaults = {"embed_deferred": True, "embed_size": DEFAULT_FRAME_SIZE if clip_hd_rendering else None}
        options = defaults | options | {"embed": options.get("embed") or "internvideo2"}
        if isinstance(options["embed"], str):  # a model object is on its device already
            options.setdefault("embed_device", device)
    if task.startswith("kitchen_"):
        options |= {"obs_type": "both"} if obs_type == "pixels" else {}
        return (_KitchenEmbedding if embeds else _Kitchen)(task, options)
    return (_Embedding if embeds else _Env)(task, options)
