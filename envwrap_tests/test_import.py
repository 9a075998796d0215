import pytest

import envwrap
from envwrap_tests.support.helpers import run_python


def test_importing_loads_nothing_else():
    code = "import sys; before = set(sys.modules); import envwrap; print(*set(sys.modules) - before)"
    assert run_python(code).stdout.split() == ["envwrap"]


@pytest.mark.parametrize("order", ["envwrap, tqdm", "tqdm, envwrap"])
def test_tqdm_imports_in_either_order(order):
    assert (
        run_python(f"import {order}; print(sum(tqdm.tqdm(range(4))), len(envwrap.names()) > 0)").stdout
        == "6 True\n"
    )


def test_names_imports_no_simulator():
    code = "import sys, envwrap; envwrap.names(); print({'mujoco', 'dm_control', 'numba'} & set(sys.modules))"
    assert run_python(code).stdout == "set()\n"


def test_every_public_name_resolves():
    assert all(getattr(envwrap, name) for name in envwrap.__all__)
    assert not hasattr(envwrap, "nonsense")


def test_wrapping_a_plain_env_loads_no_simulator_or_compiler():
    code = """
        import sys, gymnasium, envwrap
        envwrap.wrap(gymnasium.make("CartPole-v1")).reset()
        print({"mujoco", "dm_control", "numba", "llvmlite", "torch"} & set(sys.modules))
    """
    assert run_python(code).stdout == "set()\n"
