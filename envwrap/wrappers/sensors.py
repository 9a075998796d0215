"""A simulator's own cameras and gauges as the observation."""

from typing import Any

from envwrap.core.simulator import Env, Sensors
from envwrap.core.spaces import ordered_dict
from envwrap.wrappers.base import ObservationWrapper


class SensorObservation(ObservationWrapper):
    """Outside action repeat, so that they are read once an agent step."""

    def __init__(self, env: Env, sensors: Sensors) -> None:
        super().__init__(env)
        self._read = sensors.read
        self.observation_space = ordered_dict(sensors.spaces)

    def observation(self, observation: Any) -> Any:
        return self._read()
