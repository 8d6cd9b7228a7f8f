"""`python -m despina` is the `despina` command."""

import sys

from ._cli import main

sys.exit(main())
