import io

import pytest

from envwrap.core.progress import progress_bar


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "variable", "shown"), [(Terminal, "", True), (Terminal, "1", False), (io.StringIO, "", False)]
)
def test_a_bar_shows_on_a_terminal_unless_it_is_silenced(stream, variable, shown, monkeypatch):
    monkeypatch.setenv("TQDM_DISABLE", variable)
    file = stream()
    assert list(progress_bar(range(3), file=file)) == [0, 1, 2]
    assert ("episode" in file.getvalue()) == shown
