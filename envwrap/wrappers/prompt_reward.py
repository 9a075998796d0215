"""A reward for how much the latest frames look like a text or like an example video."""

from typing import Any

from envwrap.core.batch import Step
from envwrap.core.simulator import Env
from envwrap.embed.frames import example_clip
from envwrap.wrappers.base import Wrapper, layers
from envwrap.wrappers.normalize import NormalizeReward
from envwrap.wrappers.video_embedding import find_embedding


class PromptReward(Wrapper):
    """Replaces the reward by the cosine between the embeddings of the latest clip and of a prompt.

    It is 0 until an episode has a whole clip. The task's own reward is in `info["task_reward"]`.

    Args:
        env: An env with embeddings at each step, such as one made with `embed="xclip"`.
        text: The prompt, as words.
        video: The prompt, as a video file or a sequence of frames.

    Raises:
        ValueError: There is not exactly one prompt, or the env has no such embeddings.
    """

    supports_batch = True

    def __init__(self, env: Env, text: str | None = None, video: Any = None) -> None:
        super().__init__(env)
        if (text is None) == (video is None):
            raise ValueError("prompt_reward takes either text or video.")
        if video is None and not (isinstance(text, str) and text.strip()):
            raise ValueError(f"prompt_reward's text must be some words; got {text!r}.")
        embedding = find_embedding(env)
        if embedding is None:
            raise ValueError('prompt_reward needs an env with embeddings, such as from embed="xclip".')
        if embedding._deferred:
            raise ValueError("prompt_reward needs an embedding at each step, so it cannot be deferred.")
        if any(isinstance(layer, NormalizeReward | PromptReward) for layer in layers(env)):
            raise ValueError(
                "prompt_reward would discard the work of the normalize_reward or prompt_reward inside it. "
                'To normalise its reward, name "normalize_reward" after it in wrappers.'
            )
        self._embedding, embedder = embedding, embedding._embedder
        prompt = (
            embedder.texts([text]) if text else embedder.clips([example_clip(video, embedder.num_frames)])
        )
        self._prompt = prompt[0].astype(float)

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        info = dict(info)
        for env_id, row in self.env_batch.each():
            self.env_batch.info_of(info, env_id)["task_reward"] = float(self.env_batch.take(reward, row))
        similarity = (self._embedding._latest() * self._prompt).sum(-1)
        return observation, self.env_batch._as_floats(similarity), terminated, truncated, info
