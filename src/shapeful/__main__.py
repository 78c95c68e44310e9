"""`python -m shapeful`."""

import sys

from shapeful.cli import main

if __name__ == "__main__":
    sys.exit(main())
