"""Wrappers for any Gymnasium env. They know no simulator."""

import envwrap.core.full_install  # noqa: F401
from envwrap.wrappers.action_chunk import ActionChunk
from envwrap.wrappers.action_repeat import ActionRepeat
from envwrap.wrappers.actions import ClipAction, NormalizeAction
from envwrap.wrappers.base import Wrapper
from envwrap.wrappers.dtypes import ActionDtype, ObservationDtype
from envwrap.wrappers.episode_statistics import EpisodeStatistics
from envwrap.wrappers.flatten import FlattenObservation
from envwrap.wrappers.frame_stack import FrameStack
from envwrap.wrappers.normalize import NormalizeObservation, NormalizeReward
from envwrap.wrappers.one_hot import OneHotAction
from envwrap.wrappers.pixels import Pixels
from envwrap.wrappers.prompt_reward import PromptReward
from envwrap.wrappers.recorder import Recorder
from envwrap.wrappers.running_stats import RunningStats
from envwrap.wrappers.time_limit import TimeLimit
from envwrap.wrappers.video_embedding import VideoEmbedding

__all__ = [
    "ActionChunk",
    "ActionDtype",
    "ActionRepeat",
    "ClipAction",
    "EpisodeStatistics",
    "FlattenObservation",
    "FrameStack",
    "NormalizeAction",
    "NormalizeObservation",
    "NormalizeReward",
    "ObservationDtype",
    "OneHotAction",
    "Pixels",
    "PromptReward",
    "Recorder",
    "RunningStats",
    "TimeLimit",
    "VideoEmbedding",
    "Wrapper",
]
