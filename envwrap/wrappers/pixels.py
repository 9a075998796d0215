"""Rendered images as observations."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from envwrap.core.checks import CameraId, check_cameras, check_image_size
from envwrap.core.simulator import Env, RenderSpec, resized, simulator_of
from envwrap.core.spaces import ordered_dict, with_channel_axis
from envwrap.core.variations import RGB_ONLY, check_image_types
from envwrap.wrappers.base import ObservationWrapper

_KEYS = {"rgb": "pixels", "depth": "depth", "segmentation": "segmentation"}


def _space_of(image_type: str, render_spec: RenderSpec) -> spaces.Box:
    """Return the space of one type of image, with the cameras' planes joined along its channels."""
    planes, low, high, dtype = {
        "rgb": (3, 0, 255, np.uint8),
        "depth": (1, 0, np.inf, np.float32),
        "segmentation": (2, -1, np.iinfo(np.int32).max, np.int32),
    }[image_type]
    channels, size = planes * len(render_spec.cameras), render_spec.size
    shape, axis = ((*size, channels), -1) if render_spec.channels_last else ((channels, *size), 0)
    return with_channel_axis(spaces.Box(low, high, shape, dtype), axis)  # type: ignore[arg-type]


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

    @property
    def has_geometry(self) -> bool:
        """Whether `take_geometry` works."""
        return self._simulator is not None and self._simulator.has_geometry

    def take_geometry(self, image_types: Sequence[str]) -> dict[str, Any]:
        """Return those of "depth" and "segmentation" that are asked for, with the channels of `_space_of`."""
        assert self._simulator
        depth, segmentation = self._simulator.render_geometry(self._render_spec)
        leading, size, images = depth.shape[:-3], self._render_spec.size, {}
        for key, image in (("depth", depth[..., None]), ("segmentation", segmentation)):
            if key not in image_types:
                continue
            if self._render_spec.channels_last:
                joined = np.moveaxis(image, -4, -2).reshape(*leading, *size, -1)
            else:
                joined = np.moveaxis(image, -1, -3).reshape(*leading, -1, *size)
            images[key] = np.ascontiguousarray(joined)
        return images


class Pixels(ObservationWrapper):
    """Observes an RGB image of each step, as uint8. A MuJoCo task can also give depth and segmentation.

    Args:
        env: One of envwrap's envs, or any env with `render_mode="rgb_array"`, whose `render()` is resized.
        img_size: One side, or (height, width).
        cameras: A camera's name or index, or a list of them, joined along channels. None is the task's own.
        channels_last: Give (height, width, channels), not (channels, height, width).
        keep_state: Keep the env's observation too. The image is then the entry "pixels" of a dict, beside the
            env's own entries or beside "state".
        image_types: Of "rgb", "depth" and "segmentation". With more than "rgb", the observation is a dict.
            "depth" has a plane of metres for each camera, and "segmentation" two: object ids and types.

    Raises:
        ValueError: The env cannot render, or has no such camera or type of image.
    """

    supports_batch = True
    _image_types: tuple[str, ...] = RGB_ONLY  # for a pickle from before it was set

    def __init__(
        self,
        env: Env,
        img_size: int | Sequence[int] = 64,
        cameras: CameraId | Sequence[CameraId] = None,
        channels_last: bool = False,
        keep_state: bool = False,
        image_types: str | Sequence[str] = RGB_ONLY,
    ) -> None:
        super().__init__(env)
        spec = RenderSpec(check_cameras(cameras), check_image_size("img_size", img_size), bool(channels_last))
        self._render_spec = spec
        self._frame_source, self._keep_state = FrameSource(env, spec, "Pixels"), keep_state
        self._image_types = check_image_types("image_types", image_types)
        if self._image_types != RGB_ONLY and not self._frame_source.has_geometry:
            raise ValueError("Depth and segmentation need a task on MuJoCo that envwrap renders.")
        self._is_dict = isinstance(env.observation_space, spaces.Dict)
        images = {_KEYS[kind]: _space_of(kind, spec) for kind in self._image_types}
        space = self._add_to(env.observation_space, images)
        self.observation_space = ordered_dict(space) if isinstance(space, dict) else space

    def observation(self, observation: Any) -> Any:
        if self._image_types == RGB_ONLY:
            pixels = self._frame_source.take()
            return self._add_to(observation, {"pixels": pixels}) if self._keep_state else pixels
        images = {"pixels": self._frame_source.take()} if "rgb" in self._image_types else {}
        images |= self._frame_source.take_geometry(self._image_types)
        return self._add_to(observation, images)

    def _add_to(self, state: Any, images: dict[str, Any]) -> Any:
        """Return the observation from the env's and the images, or its space from theirs."""
        if self._keep_state:
            return {**(state if self._is_dict else {"state": state}), **images}
        return images["pixels"] if self._image_types == RGB_ONLY else images
