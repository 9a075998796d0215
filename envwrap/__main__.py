"""Runs `python -m envwrap`."""

import sys

from envwrap.cli.main import main

sys.exit(main())
