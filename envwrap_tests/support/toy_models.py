"""A video model whose right answers are plain."""

import numpy as np


class Brightness:
    """A clip's vector is each frame's mean in each colour, and then 1. A text is grey frames' levels."""

    num_frames, embedding_size = 8, 25

    def __init__(self):
        self.batches, self.failure = [], None

    def embed_clips(self, clips):
        assert clips.dtype == np.uint8 and clips.shape[1:3] == (8, 3) and clips.flags.c_contiguous
        if self.failure:
            raise self.failure
        self.batches.append(clips.shape)
        return np.c_[clips.mean((3, 4)).reshape(len(clips), -1), np.ones(len(clips))]

    def embed_texts(self, texts):
        return [np.r_[np.repeat(np.array(text.split(), float), 3), 1] for text in texts]

    def __reduce__(self):
        raise TypeError("A model must not be copied.")


def vector_of(frames):
    """Of 8 frames with channels first, or of 8 grey levels."""
    means = np.mean(frames, (2, 3)).ravel() if np.ndim(frames) == 4 else np.repeat(frames, 3)
    return np.r_[means, 1] / np.linalg.norm(np.r_[means, 1])


def vectors_of(frames, stride=1):
    ends = [end - (end - 8) % stride for end in range(1, len(frames) + 1)]
    return np.array([vector_of(frames[end - 8 : end]) if end >= 8 else np.zeros(25) for end in ends])


def watch(env, steps, seed=0):
    """The observations of a reset and some random steps, and the last info."""
    observation, info = env.reset(seed=seed)
    env.action_space.seed(seed)
    observations = [observation]
    for _ in range(steps):
        observation, *_, info = env.step(env.action_space.sample())
        observations.append(observation)
    return {key: np.array([each[key] for each in observations]) for key in observation}, info
