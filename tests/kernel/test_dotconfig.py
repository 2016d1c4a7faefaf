"""A user's complete .config."""

import gzip
import lzma

import pytest

from jumpswitch.compare import variants
from jumpswitch.compare.variants import Change, KernelOrigins
from jumpswitch.definitions.configuration import load_configuration
from jumpswitch.errors import LabError
from jumpswitch.kernel import kconfig, recipe
from jumpswitch.kernel.binary import INITRAMFS_FILE, Kernel

TEXT = """\
# Automatically generated file; DO NOT EDIT.
CONFIG_X86_64=y
# IRQ subsystem
CONFIG_EXT4_FS=m
# CONFIG_BLK_DEV_PMEM is not set
CONFIG_SYSTEM_TRUSTED_KEYS="debian/certs/debian-uefi-certs.pem"
CONFIG_HZ_1000=y
"""


@pytest.fixture
def dotconfig(tmp_path):
    (path := tmp_path / "config-6.1").write_text(TEXT)
    return path


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(TEXT.encode()),
        lzma.compress(TEXT.encode()),
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    ],
    ids=["gzip", "xz", "windows"],
)
def test_saved_variant_gives_same_options(dotconfig, tmp_path, content):
    (tmp_path / "variant").write_bytes(content)
    assert kconfig.read_dotconfig(tmp_path / "variant") == kconfig.read_dotconfig(dotconfig)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"CONFIG_XFS_FS=y\n", "lacks CONFIG_X86_64=y"),
        (TEXT.encode("utf-16"), "not UTF-8"),
        (gzip.compress(TEXT.encode())[:-20], "cannot read"),
        (gzip.compress(b"#" * 2**21), "limit of 1 MiB"),
    ],
    ids=["fragment", "utf-16", "truncated", "large"],
)
def test_invalid_file_is_rejected(dotconfig, content, message):
    dotconfig.write_bytes(content)
    with pytest.raises(LabError, match=message):
        kconfig.read_dotconfig(dotconfig)


def test_dotconfig_replaces_only_the_fragments_of_the_stock_kernel(dotconfig):
    spec = load_configuration("jumpswitch-7.3").build.model_copy(update={"dotconfig": dotconfig})
    options, _ = recipe._read_options(spec)
    expected = {
        "CONFIG_EXT4_FS": "m",
        "CONFIG_HZ_1000": "y",
        "CONFIG_BLK_DEV_PMEM": "y",
        "CONFIG_SYSTEM_TRUSTED_KEYS": '""',
        "CONFIG_JUMPSWITCH": "y",
    }
    assert options.items() >= expected.items()
    assert not options.keys() & {"CONFIG_HZ_250", "CONFIG_JUMPSWITCH_ARENA_KB"}


def test_every_kernel_of_comparison_gets_dotconfig_and_modules(dotconfig, tmp_path):
    (fragment := tmp_path / "xfs.config").write_text("CONFIG_XFS_FS=m\n")
    common, change = Change(dotconfig=dotconfig, modules=["xfs"]), Change(fragments=[fragment])
    kernels = variants.select_variants(KernelOrigins(), common, change, together=False)
    assert [(kernel.build.dotconfig, kernel.build.modules) for kernel in kernels] == [
        (dotconfig, ("xfs",))
    ] * 2


def test_module_needs_dotconfig():
    common, change = Change(modules=["xfs"]), Change(cmdlines=["pti=off"])
    with pytest.raises(LabError, match="--module requires --dotconfig"):
        variants.select_variants(KernelOrigins(), common, change, together=False)


def test_kernels_that_differ_only_in_modules_have_different_digests(tmp_path):
    (tmp_path / "vmlinux").write_text("same")
    digests = set()
    for modules in ("first", "second"):
        (tmp_path / INITRAMFS_FILE).write_text(modules)
        digests.add(Kernel(tmp_path).digest)
    assert len(digests) == 2
