"""How PushT's expert does at other speeds, and with noise on its actions."""

import tempfile

import numpy as np

import envwrap

EPISODES = 40
SETTINGS = ((1, None), (1 / 2, None), (1 / 3, None), (1, 5), (1, 20))  # speed, and noise in pixels


def main() -> None:
    print("| `expert_speed` | `expert_noise` | Successes | Steps |\n|--:|--:|--:|--:|")
    for speed, noise in SETTINGS:
        with tempfile.TemporaryDirectory() as folder:
            envwrap.collect(
                "pusht", folder, EPISODES, expert_speed=speed, expert_noise=noise, keep_failures=True
            )
            results = np.array([(episode.terminated, len(episode)) for episode in envwrap.load(folder)])
        print(f"| {speed:.2g} | {noise or ''} | {results[:, 0].sum()} | {results[:, 1].mean():.0f} |")


if __name__ == "__main__":
    main()
