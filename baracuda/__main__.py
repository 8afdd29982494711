"""``python -m baracuda``."""

import sys

from baracuda._cli.main import main

if __name__ == "__main__":
    sys.exit(main())
