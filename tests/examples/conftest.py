"""The examples are scripts that import their neighbours."""

import sys

from tools.mutate_examples import EXAMPLES

sys.path.insert(0, str(EXAMPLES))
