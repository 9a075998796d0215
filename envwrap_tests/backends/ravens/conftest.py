import pytest


@pytest.fixture
def states(make):
    """Make a Ravens task, by its name without the prefix, that renders nothing."""
    return lambda name, **options: make(f"ravens_{name}", obs_type="states", **options)
