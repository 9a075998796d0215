"""A backend's cameras and other sensors as the observation."""

from typing import Any

from envwrap.core.simulator import Env, Sensors
from envwrap.core.spaces import ordered_dict
from envwrap.wrappers.base import ObservationWrapper


class SensorObservation(ObservationWrapper):
    """Observes a backend's sensors. It lies outside action repeat, so they are read once an agent step."""

    def __init__(self, env: Env, sensors: Sensors) -> None:
        super().__init__(env)
        self._read = sensors.read
        self.observation_space = ordered_dict(sensors.spaces)

    def observation(self, observation: Any) -> Any:
        return self._read()
