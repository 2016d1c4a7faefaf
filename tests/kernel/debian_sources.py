"""Debian's kernel sources, for the tests that need a real one."""

import pytest

from jumpswitch.kernel.source import WithdrawnSourceError, list_available_sources


def get_source_or_skip(linux, release_index=0):
    try:
        return list_available_sources(linux)[release_index]
    except WithdrawnSourceError as error:
        pytest.skip(str(error))
