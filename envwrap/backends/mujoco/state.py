"""The state of a simulation, as plain arrays."""

from typing import Any

import numpy as np

from envwrap.backends.mujoco.imports import mujoco

_EVERYTHING = mujoco.mjtState.mjSTATE_INTEGRATION  # warm-start data too, without which a copy drifts


def read_state(model: Any, data: Any) -> dict[str, Any]:
    integration = np.empty(mujoco.mj_stateSize(model, _EVERYTHING))
    mujoco.mj_getState(model, data, integration, _EVERYTHING)
    # Force and touch readings date from the last substep, so they cannot be worked out again.
    return {"integration": integration, "sensors": data.sensordata.copy()}


def write_state(model: Any, data: Any, state: dict[str, Any]) -> None:
    mujoco.mj_resetData(model, data)
    mujoco.mj_setState(model, data, state["integration"], _EVERYTHING)
    mujoco.mj_forward(model, data)
    mujoco.mj_setState(model, data, state["integration"], _EVERYTHING)
    data.sensordata[:] = state["sensors"]
