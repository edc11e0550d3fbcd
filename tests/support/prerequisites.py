"""Programs that some tests need, and that a contributor's machine may lack."""

import os
import shutil

import pytest


def require(*programs):
    """The path of the first of these programs on PATH. Without one the test skips, or in CI fails."""
    for program in programs:
        if path := shutil.which(program):
            return path
    reason = f"needs {' or '.join(programs)} on PATH"
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)
