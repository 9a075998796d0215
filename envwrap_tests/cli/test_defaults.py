import pytest

from envwrap.cli.main import main


@pytest.mark.parametrize(
    ("command", "phrase"), [("collect", "episode wanted (default: 3)"), ("evaluate", "to play (default: 10)")]
)
def test_the_help_shows_the_python_functions_defaults(capsys, command, phrase):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert phrase in " ".join(capsys.readouterr().out.split())
