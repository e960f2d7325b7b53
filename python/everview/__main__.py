"""`python -m everview`."""

import sys

from everview._cli import main

if __name__ == "__main__":
    sys.exit(main())
