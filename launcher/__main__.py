"""Runs the command line as `python -m launcher`."""

import sys

from launcher.cli import main

sys.exit(main())
