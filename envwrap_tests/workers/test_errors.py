"""An exception crosses from a worker to its parent as itself."""

import errno
import json
import pickle
import sys
import threading
import types

import numpy as np
import pytest

from envwrap.workers.errors import PackedError, add_first_note
from envwrap_tests.support.faulty_envs import Jammed


class Prefixed(ValueError):
    """Plain pickling would add the prefix twice."""

    def __init__(self, what):
        super().__init__(f"bad {what}")


class DeviceError(OSError):
    def __init__(self, device):
        super().__init__(errno.ENODEV, "No such device", device)


def sent(error):
    return pickle.loads(pickle.dumps(PackedError(error))).unpack()


@pytest.mark.parametrize(
    "error",
    [
        Exception("plain"),
        KeyError("missing"),
        OSError(errno.ENOSPC, "full"),
        FileNotFoundError(errno.ENOENT, "gone", "a.xml", None, "b.xml"),
        ModuleNotFoundError("no pymunk", name="pymunk"),
        UnicodeDecodeError("utf-8", b"\xff", 0, 1, "invalid start byte"),
        json.JSONDecodeError("Expecting value", "[,]", 1),
        np.exceptions.AxisError(3, 2),
        Jammed("elbow", 3),
        Prefixed("joint"),
        DeviceError("/dev/arm"),
    ],
    ids=lambda error: type(error).__name__,
)
def test_type_args_message_and_attributes_arrive(error):
    arrived = sent(error)
    assert (type(arrived), arrived.args, str(arrived)) == (type(error), error.args, str(error))
    for name in ("errno", "filename", "filename2", "name", "axis", "reason", *vars(error)):
        assert getattr(arrived, name, None) == getattr(error, name, None)


def test_a_group_keeps_its_members():
    arrived = sent(ExceptionGroup("two", [KeyError(1), ValueError("2")]))
    assert arrived.message == "two" and list(map(type, arrived.exceptions)) == [KeyError, ValueError]


def test_what_cannot_be_pickled_is_replaced_by_something_that_prints_alike():
    error = KeyError(threading.Lock())
    error.lock, error.count = threading.Lock(), 3
    arrived = sent(error)
    assert (type(arrived), str(arrived), arrived.count) == (KeyError, str(error), 3)
    assert repr(arrived.lock) == repr(error.lock)


@pytest.mark.parametrize(("base", "expected"), [(LookupError, LookupError), (Exception, RuntimeError)])
def test_a_class_that_the_parent_lacks_arrives_as_its_base(monkeypatch, base, expected):
    module = types.ModuleType("only_in_the_worker")
    module.Lost = type("Lost", (base,), {"__module__": module.__name__, "__str__": lambda self: "it is lost"})
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, module.__name__, module)
        packed = PackedError(module.Lost(1, 2))
    arrived = packed.unpack()
    assert (type(arrived), str(arrived)) == (expected, "it is lost")
    assert "only_in_the_worker.Lost" in arrived.__notes__[-1]


def test_the_first_note_is_short_and_the_errors_own_notes_stay():
    assert sent(KeyError()).__notes__[0] == "In a worker process."
    error = KeyError()
    error.add_note("the env's own")
    add_first_note(error, "In env 2.")
    assert sent(error).__notes__[:2] == ["In env 2.", "the env's own"]
