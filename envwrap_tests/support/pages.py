"""Runs a page of the manual as a reader would: its blocks in order, in one process and one folder.

Python blocks are run, and so are the `envwrap` commands of shell blocks. Two comments, which readers do not
see, change that:

    <!-- setup
    Python code for what the text takes as given
    -->

    <!-- not run: the reason -->     before a block, which must then only parse
"""

import re
import shlex
import sys
from pathlib import Path
from typing import NamedTuple

from envwrap.cli import main as cli

_BLOCK = re.compile(
    r"^<!-- setup\n(?P<setup>.*?)^-->"
    r"|(?:^<!-- not run: (?P<reason>[^\n]+) -->\n+)?^```(?P<language>\w*)\n(?P<text>.*?)^```",
    re.MULTILINE | re.DOTALL,
)


class Block(NamedTuple):
    language: str
    text: str
    line: int
    runs: bool

    def commands(self):
        lines = self.text.replace("\\\n", " ").splitlines() if self.language == "sh" else []
        return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("envwrap ")]


def blocks(page):
    source = page.read_text(encoding="utf-8")
    for found in _BLOCK.finditer(source):
        part = "setup" if found["setup"] else "text"
        language = "python" if found["setup"] else found["language"]
        block = Block(language, found[part], source.count("\n", 0, found.start(part)), not found["reason"])
        if language == "python" or block.commands():
            yield block


def run(page):
    names = vars(sys.modules["__main__"])
    for block in blocks(page):
        if block.language == "python":
            code = compile("\n" * block.line + block.text, str(page), "exec")
            if block.runs:
                exec(code, names)
        for command in block.commands():
            if not block.runs:
                cli.build_parser().parse_known_args(command)
            elif cli.main(["--traceback", *command]):
                raise SystemExit(f"envwrap {shlex.join(command)} failed")


def main():
    run(Path(sys.argv[1]))
