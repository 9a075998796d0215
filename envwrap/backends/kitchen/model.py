"""Loads the kitchen's model from the installed gymnasium-robotics package."""

import functools
import math
from typing import Any

import numpy as np

from envwrap.backends.mujoco.franka import franka_folder
from envwrap.backends.mujoco.imports import MjModel, mujoco

CAMERA = "overview"
START_QPOS = np.array(
    [
        *(0.148388023, -1.76848573, 1.84390296, -2.4768576, 0.260252026, 0.712533105, 1.59515394),  # arm
        *(0.0479267505, 0.0371350919),  # fingers
        *(-2.6627985e-04, -5.18043486e-05, 3.1287722e-05, -4.51199853e-05),  # knobs and burners
        *(-3.90842156e-06, -4.22629655e-05, 6.28065475e-05, 4.04984708e-05),
        *(4.62730939e-04, -2.26906415e-04),  # switch and light
        *(-4.65501369e-04, -6.44129196e-03, -1.77048263e-03, 1.08009684e-03),  # doors
        *(-0.26939744, 0.350383255, 1.61944683, 1.00618764, 4.0639512e-03, -6.62095997e-03, -2.68278933e-04),
    ]
)

_XML = "kitchen_assets/kitchen_env_model.xml"
_LOOK_AT, _DISTANCE, _AZIMUTH, _ELEVATION = (-0.2, 0.5, 2.0), 2.2, math.radians(70), math.radians(-35)


def _add_camera(worldbody: Any) -> None:
    """Add a fixed camera to an `MjSpec`'s world body, with the view of GenRL's free camera."""
    level = np.array([math.cos(_AZIMUTH), math.sin(_AZIMUTH), 0.0])
    forward = level * math.cos(_ELEVATION) + (0.0, 0.0, math.sin(_ELEVATION))
    right = np.cross(level, (0.0, 0.0, 1.0))
    axes = [*right, *np.cross(right, forward)]
    worldbody.add_camera(name=CAMERA, pos=_LOOK_AT - _DISTANCE * forward, xyaxes=axes)


@functools.cache
def shared_model() -> MjModel:
    """Return the compiled model. It is cached, so each env must copy it."""
    spec = mujoco.MjSpec.from_file(str(franka_folder("Kitchen needs its model", "kitchen") / _XML))
    _add_camera(spec.worldbody)
    # GenRL's copy of the model has these colours.
    spec.worldbody.first_body().first_geom().rgba = (0.95, 0.99, 0.92, 1.0)
    spec.material("oven_burner").rgba = (2.0, 0.0, 0.0, 1.0)
    return spec.compile()
