"""The public captures of real GPUs, which a clone need not have beside it."""

import pytest
from harness import SHARED

ABSENT = "the public captures are not in ../shared"


def captures(*patterns):
    """A test's parameters: each file that matches, or else one that is skipped and says why."""
    paths = sorted(path for glob in patterns for path in (SHARED / "data/captures").glob(glob))
    found = [pytest.param(path, id=path.stem) for path in paths]
    return found or [pytest.param(None, id="public", marks=pytest.mark.skip(reason=ABSENT))]
