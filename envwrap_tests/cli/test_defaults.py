import inspect

import pytest

import envwrap
from envwrap.cli.main import build_parser, main


@pytest.mark.parametrize(
    ("command", "phrase"), [("collect", "episode wanted (default: 3)"), ("evaluate", "to play (default: 10)")]
)
def test_the_help_shows_the_python_functions_defaults(capsys, command, phrase):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert phrase in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize("line", ["collect pusht", "evaluate pusht --policy zero"])
def test_a_flag_has_the_default_of_its_python_keyword(line):
    arguments = build_parser().parse_args(line.split())
    parameters = inspect.signature(getattr(envwrap, arguments.command)).parameters.values()
    defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
    assert {name: getattr(arguments, name) for name in defaults} == defaults
