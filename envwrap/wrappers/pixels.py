"""Rendered images as observations."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from envwrap.core.checks import CameraId, check_cameras, check_image_size
from envwrap.core.simulator import Env, RenderSpec, resized, simulator_of
from envwrap.core.spaces import ordered_dict, with_channel_axis
from envwrap.wrappers.base import ObservationWrapper


class FrameSource:
    """Renders any env at a given size. `purpose` names the caller in an error.

    An env with envwrap's cameras renders at that size. Any other env's `render()` is resized.
    """

    def __init__(self, env: Env, render_spec: RenderSpec, purpose: str) -> None:
        self._env, self._render_spec = env, render_spec
        simulator = simulator_of(env)
        by_render = simulator is None or (simulator.draws_for_itself and render_spec.cameras == (None,))
        self._simulator = None if by_render else simulator
        if self._simulator:
            self._simulator.prepare_rendering(render_spec)
        elif render_spec.cameras != (None,):
            raise ValueError("This env has no cameras to choose from: its pixels come from render().")
        elif env.render_mode != "rgb_array":
            raise ValueError(f'{purpose} need an env with render_mode="rgb_array"; got {env.render_mode!r}.')

    def take(self) -> Any:
        """Return an image of the present state."""
        if self._simulator:
            return self._simulator.render_rgb(self._render_spec)
        return self._render_spec.join([resized(self._env.render(), self._render_spec.size)])


class Pixels(ObservationWrapper):
    """Observes an RGB image of each step, as uint8.

    Args:
        env: One of envwrap's envs, or any env with `render_mode="rgb_array"`, whose `render()` is resized.
        img_size: One side, or (height, width).
        cameras: A camera's name or index, or a list of them, joined along channels. None is the task's own.
        channels_last: Give (height, width, channels), not (channels, height, width).
        keep_state: Keep the env's observation too. The image is then the entry "pixels" of a dict, beside the
            env's own entries or beside "state".

    Raises:
        ValueError: The env cannot render, or has no such camera.
    """

    supports_batch = True

    def __init__(
        self,
        env: Env,
        img_size: int | Sequence[int] = 64,
        cameras: CameraId | Sequence[CameraId] = None,
        channels_last: bool = False,
        keep_state: bool = False,
    ) -> None:
        super().__init__(env)
        spec = RenderSpec(check_cameras(cameras), check_image_size("img_size", img_size), bool(channels_last))
        self._render_spec = spec
        self._frame_source, self._keep_state = FrameSource(env, spec, "Pixels"), keep_state
        pixels = with_channel_axis(spaces.Box(0, 255, spec.shape, np.uint8), -1 if channels_last else 0)
        self._is_dict = isinstance(env.observation_space, spaces.Dict)
        self.observation_space = (
            ordered_dict(self._add_to(env.observation_space, pixels)) if keep_state else pixels
        )

    def observation(self, observation: Any) -> Any:
        pixels = self._frame_source.take()
        return self._add_to(observation, pixels) if self._keep_state else pixels

    def _add_to(self, state: Any, pixels: Any) -> dict[str, Any]:
        """Return a dict of the env's observation and the image, or of their spaces."""
        return {**(state if self._is_dict else {"state": state}), "pixels": pixels}
