"""Entry point of ``python -m conformance``."""

import sys

from conformance.cli import main

sys.exit(main(sys.argv[1:]))
