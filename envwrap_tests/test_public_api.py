from envwrap_tests.public_api import MODULES, beyond, current, pinned
from envwrap_tests.support.helpers import ROOT


def test_all_that_was_released_is_still_there():
    assert beyond(pinned(), current()) == {}


def test_nothing_becomes_public_by_accident():
    """Make it private, or keep it for good: python -m envwrap_tests.public_api"""
    assert beyond(current(), pinned()) == {}


def test_the_manual_names_all_that_is_public():
    page = (ROOT / "docs/reference/api.md").read_text()
    assert [name for module in MODULES for name in current()[module] if name not in page] == []
