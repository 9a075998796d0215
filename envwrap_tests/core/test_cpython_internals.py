import types

import pytest

from envwrap.core.cpython_internals import HAS_DICT_VERSIONS, dict_version


@pytest.mark.skipif(not HAS_DICT_VERSIONS, reason="this Python's dicts have no versions")
def test_a_version_changes_at_each_edit_and_only_then():
    class Task:
        def __init__(self):
            self.speed = -1

    def edit(owner, value):
        owner.speed = value

    for owner in (Task(), Task, types.ModuleType("domain")):
        version = dict_version(vars(owner))
        for value in range(1000):  # so often that Python specialises the assignment
            before = version.value
            edit(owner, value)
            after = version.value
            assert before != after and owner.speed == value and version.value == after
        del owner.speed
        assert version.value != after
