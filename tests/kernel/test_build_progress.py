"""The estimate of a kernel build's progress."""

import os

import pytest

from jumpswitch.kernel import build_progress

FILES = {
    "Kbuild": "obj-y += fs/ arch/$(SRCARCH)/\nobj-$(CONFIG_NET) += net/\n",
    "arch/x86/Kbuild": "obj-y := setup_$(BITS).o entry.o # and not old.o\n",
    "arch/x86/Makefile": "obj-y += old.o\n",
    "fs/Makefile": (
        "obj-y := open.o \\\n\tread.o\n"
        "obj-$(CONFIG_EXT4) += ext4.o\next4-y := inode.o\next4-$(CONFIG_ACL) += acl.o\n"
        "obj-$(CONFIG_XFS) += xfs.o\nxfs-y := log.o\n"
    ),
    "net/Makefile": "obj-y := socket.o\n",
}
COMPILED = ("arch/x86/setup_64.c", "fs/inode.c", "fs/open.c", "fs/read.c")
UNUSED = ("arch/x86/entry.S", "arch/x86/old.c", "fs/acl.c", "fs/log.c", "net/socket.c")


@pytest.fixture
def sources(tmp_path):
    for name, text in (FILES | dict.fromkeys((*COMPILED, *UNUSED), "")).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    return sorted(build_progress.list_source_files(tmp_path, {"CONFIG_EXT4"}))


def write_object(source, time):
    source.with_suffix(".o").touch()
    os.utime(source.with_suffix(".o"), (time, time))


def test_only_enabled_c_files_are_listed(sources, tmp_path):
    assert sources == [tmp_path / name for name in COMPILED]


def test_time_left_excludes_preparation(sources):
    write_object(sources[0], 150)
    assert build_progress.format_progress(sources, 100, 160) == "preparing tools and headers"
    write_object(sources[1], 155)
    assert build_progress.format_progress(sources, 100, 160) == (
        "2 of about 4 files, about 20 s left"
    )


def test_object_of_earlier_build_makes_estimate_an_upper_bound(sources):
    for source, time in zip(sources, (150, 155, 50), strict=False):
        write_object(source, time)
    assert build_progress.format_progress(sources, 100, 160) == (
        "2 of at most 4 files, at most 20 s left"
    )
