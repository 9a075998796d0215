"""The command line's help and messages."""

import argparse

import pytest

from envwrap.cli import list_tasks
from envwrap.cli.main import build_parser, main


def actions(parser):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                assert command.format_help()
                yield from actions(command)
        else:
            yield parser.prog, action


def test_every_flag_has_a_whole_phrase():
    found = [(prog, action.dest, (action.help or "").split()) for prog, action in actions(build_parser())]
    assert [each for each in found if len(each[2]) < 3 or each[2][0] in ("of", "for", "by", "in", "to")] == []


@pytest.mark.parametrize(
    ("message", "printed"),
    [
        ("Give prefix=... or pass traceback=True.", "Give --prefix or pass --traceback."),
        ("Cannot read /runs/prefix=True or prefix=True/a; end=True", None),
    ],
)
def test_a_commands_own_keywords_become_flags_and_other_text_stays(message, printed, monkeypatch, capsys):
    def fail(arguments):
        error = ValueError(message)
        error.add_note("In env 3.")
        raise error

    monkeypatch.setattr(list_tasks, "run", fail)
    assert main(["list"]) == 1
    assert capsys.readouterr().err == f"envwrap: {printed or message} (In env 3.)\n"
