"""Running policies and recordings: collect, evaluate, replay and rollout."""
