import sys

from envwrap.cli.main import main

sys.exit(main())
