"""Features whose libraries are installed only on request."""

import shlex
import sys

from everypage.model.errors import BadInput


def missing_extra(feature: str, extra: str) -> BadInput:
    """The command names this interpreter: any other pip would look for everypage on PyPI."""
    pip = f"{shlex.quote(sys.executable)} -m pip"
    return BadInput(f"{feature} needs an extra: {pip} install 'everypage[{extra}]'")
