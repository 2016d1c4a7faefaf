"""Kernels from the user's patches, fragments, trees, revisions and tarballs, on a fake Linux."""

import base64
import logging
import quopri
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fakes import linux
from jumpswitch.definitions.configuration import BuildSpec
from jumpswitch.elf.symbols import Symbols
from jumpswitch.errors import LabError
from jumpswitch.kernel import build, patch, recipe, trees
from jumpswitch.kernel.build import build_kernel, check_inputs
from jumpswitch.system import cache

pytestmark = pytest.mark.integration


@pytest.fixture
def tree(tmp_path, monkeypatch):
    monkeypatch.setenv("JUMPSWITCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("KBUILD_OUTPUT", str(tmp_path / "elsewhere"))
    return linux.write_source_tree(tmp_path / "my linux, 2")


@pytest.fixture
def write_file(tmp_path):
    def write_text(name, text):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write_text


def build_source(source, **spec_fields):
    """Build `source` as a new process would, without the memoised scan."""
    recipe._get_source.cache_clear()
    return build_kernel(BuildSpec(source=source, **spec_fields))


def pop_compiled_files():
    """Return the files that were compiled since the last call."""
    logs = list(trees.get_root_directory().glob("*/compiled"))
    names = sorted(name for log in logs for name in log.read_text().split())
    for log in logs:
        log.unlink()
    return names


def get_timestamps(directory):
    return {
        path: (path.stat().st_mtime_ns, path.stat().st_ctime_ns) for path in directory.rglob("*")
    }


def test_patch_recompiles_only_its_file_and_is_reverted(tree, write_file):
    baseline = build_source(tree)
    pop_compiled_files()
    patched = build_source(tree, patches=[write_file("fix.patch", linux.make_read_patch())])
    assert pop_compiled_files() == ["fs/read.c"]
    assert patched.digest != baseline.digest
    assert build_source(tree, bzimage=False).digest == baseline.digest


def test_patch_count_applies_a_prefix_of_the_series(tree, write_file):
    first = write_file("first.patch", linux.make_read_patch())
    patches = [first, write_file("second.patch", linux.make_read_patch("return 4;", "return 3;"))]
    assert build_source(tree, patches=patches, patch_count=0) == build_source(tree)
    assert build_source(tree, patches=patches, patch_count=1) == build_source(tree, patches=[first])
    with pytest.raises(LabError, match="patch_count is 3, but there are 2 patches"):
        build_source(tree, patches=patches, patch_count=3)


def test_build_is_logged_unless_the_kernel_is_cached(tree, caplog, monkeypatch):
    monkeypatch.setattr(build, "logger", logging.getLogger("test"))
    caplog.set_level(logging.INFO, "test")
    for _ in range(2):
        build_kernel(BuildSpec(source=tree), name="mine")
    assert caplog.messages == ["Building the kernel for mine; this can take minutes"]


def test_copied_tree_builds_same_kernel_as_cold_cache(tree, write_file, tmp_path, monkeypatch):
    fragment = write_file("more.config", "CONFIG_MORE=y\r\n")
    build_source(tree)
    pop_compiled_files()
    seeded = build_source(tree, fragments=[fragment])
    assert pop_compiled_files() == []
    assert len(list(trees.get_root_directory().glob("*/Makefile"))) == 2
    assert "CONFIG_MORE=y" in (seeded.directory / "config").read_text()

    monkeypatch.setenv("JUMPSWITCH_CACHE", str(tmp_path / "cold"))
    cold = build_source(tree, fragments=[fragment])
    assert cache.compute_digest(cold.directory) == cache.compute_digest(seeded.directory)


def test_padding_moves_code_and_compiles_nothing(tree):
    baseline = build_source(tree)
    pop_compiled_files()
    kernels = [baseline, build_source(tree, padding_seed=1), build_source(tree, padding_seed=2)]
    assert len({Symbols(kernel.vmlinux).addresses["write_file"] for kernel in kernels}) == 3
    assert pop_compiled_files() == []
    assert build_source(tree, bzimage=False).digest == baseline.digest


def test_revisions_and_working_directory_are_never_written(tree):
    linux.commit_all(tree, "first")
    linux.run_git(tree, "mv", "fs/write.c", "fs/moved.c")
    linux.commit_all(tree, "second")
    (tree / "fs/new.c").write_text("int untracked_symbol;\n")
    (tree / "fs/read.o").write_text("the user's build output")
    before = get_timestamps(tree)

    first = build_source(tree, revision="HEAD~")
    pop_compiled_files()
    build_source(tree, revision="HEAD")
    assert pop_compiled_files() == ["fs/moved.c"]
    assert "untracked_symbol" in Symbols(build_source(tree).vmlinux).addresses
    assert pop_compiled_files() == ["fs/new.c"]
    assert build_source(tree, revision="HEAD~", bzimage=False).digest == first.digest
    assert get_timestamps(tree) == before
    with pytest.raises(LabError, match="has no revision 'HEAD~9'"):
        build_source(tree, revision="HEAD~9")


def test_source_edit_in_patched_file_is_compiled(tree, write_file):
    patches = [write_file("fix.patch", linux.make_read_patch())]
    build_source(tree, patches=patches)
    (tree / "fs/read.c").write_text(f"int above;\n{linux.FILES['fs/read.c']}")
    assert "above" in Symbols(build_source(tree, patches=patches).vmlinux).addresses


def test_tarball_builds_same_kernel_as_its_directory(tree, tmp_path):
    archive = shutil.make_archive(tmp_path / "a:b", "xztar", tmp_path, tree.name)
    assert build_source(archive).digest == build_source(tree).digest
    with pytest.raises(LabError, match="does not contain one Linux source tree"):
        build_source(shutil.make_archive(tmp_path / "part", "tar", tree, "fs"))
    with pytest.raises(LabError, match="is not the top of Linux's source"):
        build_source(tree / "fs")


def test_series_renames_files_and_new_options_take_defaults(tree, tmp_path):
    repository = linux.write_source_tree(tmp_path / "work")
    linux.commit_all(repository, "Linux")
    linux.run_git(repository, "mv", "fs/write.c", "fs/moved.c")
    linux.commit_all(repository, "Move")
    (repository / "fs/moved.c").write_text("int rewritten;\n")
    (repository / "Kconfig").write_text("config OLD\nconfig NEW\n")
    linux.commit_all(repository, "Rewrite")
    series = ("format-patch", "-2", "--cover-letter")
    linux.run_git(repository, *series, "-o", tmp_path / "series")
    (tmp_path / "mbox").write_bytes(linux.run_git(repository, *series, "--stdout", "--attach"))

    baseline, kernel = build_source(tree), build_source(tree, patches=[tmp_path / "mbox"])
    assert {"rewritten", "write_file"} & Symbols(kernel.vmlinux).addresses.keys() == {"rewritten"}
    assert {"CONFIG_NEW=y", "CONFIG_OLD=n"} <= set(
        (kernel.directory / "config").read_text().split()
    )
    assert build_source(tree, patches=[tmp_path / "series"]).digest == kernel.digest
    assert build_source(tree, bzimage=False).digest == baseline.digest


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            linux.make_read_patch(old="return 7;"),
            r"does not apply to .*:\n  patch failed: fs/read.c:2$",
        ),
        (linux.make_read_patch("return 1;", "return 0;"), "it is applied already$"),
        (
            linux.make_read_patch().replace("read.c", "gone.c"),
            "fs/gone.c: No such file or directory$",
        ),
        (linux.make_read_patch().replace("fs/", "../"), "outside the source"),
        (linux.make_read_patch()[:-20], "corrupt patch"),
        ("Dear maintainer,\n", "holds no unified diff"),
        (
            linux.make_read_patch("return nope;"),
            r"build:\n  fs/read.c:3:.*'nope' undeclared.*\n.*return nope",
        ),
        (linux.make_read_patch("int no(void); return no();"), "undefined reference to `no'"),
    ],
)
def test_invalid_patch_error_names_its_cause(tree, write_file, text, message):
    with pytest.raises(LabError, match=message) as error:
        build_source(tree, patches=[write_file("bad.patch", text)])
    assert len(str(error.value).splitlines()) <= 4
    assert build_source(tree).vmlinux.exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("CONFIG_NO_SUCH=y\n", "did not accept these.*\nCONFIG_NO_SUCH=y"),
        ("# Comment\nSMP=y\n", "bad.config:2: 'SMP=y' is not"),
        ("# CONFIG_A=y\n", "sets no option"),
        ("# Automatically generated file; DO NOT EDIT.\nCONFIG_A=y\n", "is a complete .config"),
    ],
)
def test_invalid_fragment_error_names_its_cause(tree, write_file, text, message):
    with pytest.raises(LabError, match=message):
        build_source(tree, fragments=[write_file("bad.config", text)])


def make_mail_encoder(encoding, encode):
    head = f"From: a@example.invalid\nContent-Transfer-Encoding: {encoding}\n\n".encode()
    return lambda text: head + encode(text.encode())


@given(
    st.text(st.characters(exclude_categories=["Cs", "Cc"])),
    st.sampled_from(
        [
            lambda text: text.encode().rstrip(b"\n"),
            lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
            make_mail_encoder("base64", base64.encodebytes),
            make_mail_encoder("quoted-printable", quopri.encodestring),
        ]
    ),
)
def test_patch_text_is_independent_of_line_endings_and_mail_encoding(
    tmp_path_factory, line, encode_patch
):
    text, path = linux.make_read_patch(line), tmp_path_factory.getbasetemp() / "saved.patch"
    path.write_bytes(encode_patch(text))
    assert [each.text for each in patch.read_patches(path)] == [text.encode()]


def check_source(source, **spec_fields):
    recipe._get_source.cache_clear()
    check_inputs(BuildSpec(source=source, **spec_fields))


@pytest.fixture(params=["directory", "revision", "tarball"])
def source_fields(request, tree, tmp_path):
    """Return the BuildSpec fields for each kind of source."""
    if request.param == "tarball":
        return {"source": shutil.make_archive(tmp_path / "linux", "gztar", tmp_path, tree.name)}
    if request.param == "revision":
        linux.commit_all(tree, "Linux")
        return {"source": tree, "revision": "HEAD"}
    return {"source": tree}


def test_check_inputs_accepts_dependent_patches_without_a_build_tree(source_fields, write_file):
    new_file = "--- /dev/null\n+++ b/fs/new.c\n@@ -0,0 +1 @@\n+int added;\n"
    first = write_file("1.patch", linux.make_read_patch() + new_file)
    second = write_file("2.patch", linux.make_read_patch("return 4;", "return 3;"))
    check_source(**source_fields, patches=[first, second])
    with pytest.raises(LabError, match=r"2\.patch does not apply"):
        check_source(**source_fields, patches=[second, first])
    assert not trees.get_root_directory().exists()


@pytest.mark.parametrize(
    "text",
    [
        linux.make_read_patch(old="return 7;"),
        linux.make_read_patch().replace("read.c", "gone.c"),
        "--- /dev/null\n+++ b/fs/read.c\n@@ -0,0 +1 @@\n+int exists;\n",
    ],
    ids=["conflict", "missing file", "existing file"],
)
def test_check_inputs_raises_the_error_of_a_build(source_fields, write_file, text):
    messages = []
    for action in (check_source, build_source):
        with pytest.raises(LabError, match="does not apply") as error:
            action(**source_fields, patches=[write_file("bad.patch", text)])
        messages.append(str(error.value))
    assert messages[0] == messages[1]


def test_check_inputs_rejects_bad_sources_fragments_and_prebuilt_kernels(tree, write_file):
    linux.commit_all(tree, "Linux")
    text_file = write_file("text", "SMP=y\n" * 200)
    for spec_fields, message in [
        ({"source": tree / "fs"}, "is not the top of Linux's source"),
        ({"source": tree, "revision": "v9"}, "has no revision 'v9'"),
        ({"source": text_file}, "unpacking text failed"),
        ({"source": tree, "fragments": [text_file]}, "text:1: 'SMP=y' is not"),
        ({"source": None, "prebuilt": text_file}, "text is not an x86 kernel"),
        ({"source": None, "prebuilt": tree}, "is not a file"),
    ]:
        with pytest.raises(LabError, match=message):
            check_source(**spec_fields)


def test_quilt_options_set_strip_level_and_direction(tree, write_file):
    write_file("p0.diff", linux.make_read_patch().replace(" a/", " ").replace(" b/", " "))
    write_file("reversed.diff", linux.make_read_patch("return 3;", "return 4;"))
    series = write_file("series", "p0.diff -p0\nreversed.diff -R\n")
    expected = build_source(
        tree, patches=[write_file("direct.diff", linux.make_read_patch("return 4;"))]
    )
    assert build_source(tree, patches=[series]).digest == expected.digest

    write_file("undo.diff", linux.make_read_patch())
    with pytest.raises(LabError, match="it is applied already"):
        build_source(tree, patches=[write_file("series", "undo.diff -R\n")])


def test_source_that_is_invalid_c23_builds_its_bzimage(tree):
    assert subprocess.run(["gcc", "-fsyntax-only", tree / "arch/x86/boot/main.c"]).returncode
    assert build_source(tree).bzimage.exists()


def test_unsetting_an_undefined_option_logs_a_warning(tree, write_file, caplog):
    (tree / "fs/Kconfig").write_text("config NO_SUCH_DEPENDENCY\n")
    names = ("OLD", "NO_SUCH_DEPENDENCY", "NO_SUCH")
    build_source(
        tree, fragments=[write_file("off.config", "".join(f"CONFIG_{x}=n\n" for x in names))]
    )
    assert caplog.messages == [f"turning off CONFIG_NO_SUCH has no effect: {tree} lacks it"]
