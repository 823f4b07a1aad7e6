"""`python -m ciri_core` is `ciri`."""

from .cli import main

main()
