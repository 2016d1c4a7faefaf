"""The mark of the tests that only `make test-full` runs. It sets JUMPSWITCH_SLOW."""

import os

import pytest

ENABLED = bool(os.environ.get("JUMPSWITCH_SLOW"))
SKIP_UNLESS_ENABLED = pytest.mark.skipif(not ENABLED, reason="slow; `make test-full` runs it")
