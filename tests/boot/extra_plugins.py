"""Build the QEMU plugins in this directory, which observe or disturb the model's."""

from pathlib import Path

from jumpswitch.engines.model import plugin


def build_test_plugin(name: str, directory: Path, *other_sources: Path) -> Path:
    """Compile NAME.c and `other_sources` into `directory`, and return the shared object."""
    common_sources = (plugin.PLUGIN_DIRECTORY / source for source in ("qemu.c", "guest.c"))
    target = directory / f"{name}.so"
    plugin.compile_plugin(
        [Path(__file__).with_name(f"{name}.c"), *common_sources, *other_sources], target
    )
    return target
