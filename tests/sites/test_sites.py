"""From a cell's raw addresses to `jumpswitch sites`, on a toy kernel and a toy module."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from jumpswitch import engines
from jumpswitch.definitions.cell import Sample
from jumpswitch.elf.symbols import Symbols
from jumpswitch.kernel.binary import Kernel
from jumpswitch.runner import artifacts
from jumpswitch.sites import table
from jumpswitch.system.process import run_command

pytestmark = pytest.mark.integration

KERNEL = """\
void _stext(void) {}
void fast(void) {}
void slow(void) {}
#define SITE(name) asm volatile(#name ": call *%rdi")
static inline __attribute__((always_inline)) void helper(void) { SITE(hot); }
void reader(void) {
    helper();
    SITE(cold);
}
void _etext(void) {}
"""
JUMPSWITCH = r"""asm(".byte 0x48, 0x81, 0xff, 0, 0, 0, 0; jne cold; call slow; done:");
    asm("ret; cold: call slow; jmp done");"""
MODULE = 'void other(void) {}\nvoid driver(void) { asm volatile("site: call *%rdi"); }\n'
MODULE_TEXT = 0xFFFFFFFFC0000000
OPS = 10


def compile_toy_kernel(directory, source):
    (directory / "core.c").write_text(source)
    (directory / "my-driver.c").write_text(MODULE)
    (directory / "kernel.release").write_text("6.1")
    flags = ["gcc", "-g1", "-mcmodel=kernel", "-fno-pie", f"-fdebug-prefix-map={directory}=."]
    link = ["-no-pie", "-nostdlib", "-Wl,-e,_stext,-Ttext=0xffffffff81000000"]
    run_command([*flags, *link, "core.c", "-o", "vmlinux"], description="linking", cwd=directory)
    run_command(
        [*flags, "-c", "my-driver.c", "-o", "my-driver.ko"], description="compiling", cwd=directory
    )
    return Kernel(directory)


def run_fake_cell(engine, cell, kernel, image, directory):
    """Load each boot at a different address. The patched kernel calls `fast` directly."""
    kaslr_offset = cell.repetition << 21
    addresses = {
        name: address + kaslr_offset for name, address in Symbols(kernel.vmlinux).addresses.items()
    }
    module = Symbols(kernel.modules[0], ".text").addresses
    addresses |= {name: MODULE_TEXT + kaslr_offset + module[name] for name in ("site", "other")}
    addresses["jit"] = MODULE_TEXT + kaslr_offset + 0x9000
    rows = [("hot", "slow", 10), ("cold", "jit", 5), ("site", "other", 20)]
    rows += [("hot", "fast", 30)] * (cell.config.name == "base")
    (directory / "sites.csv").write_text(
        "region,cpu,site,kind,via,target,count,misses,cycles\n"
        + "".join(
            f"0,0,{addresses[site]:#x},call,retpoline,{addresses[target]:#x},"
            f"{count},{count},{20 * count}\n"
            for site, target, count in rows
        )
    )
    sections = {"my_driver/.text": hex(MODULE_TEXT + kaslr_offset)}
    layout = {"event": "layout", "stext": f"{addresses['_stext']:x}", "sections": sections}
    (directory / "report.log").write_text(json.dumps(layout) + "\n")
    totals = {"ops": OPS, "seconds": 1, "cycles": 400 * OPS}
    return [Sample("total", metric, "count", value) for metric, value in totals.items()]


@pytest.fixture
def run_sites(lab, tmp_path, monkeypatch):
    """Return a function that runs `jumpswitch sites` on a run without its cells and kernels."""
    kernels = {}
    # The patch moves every line, and sends one call through a slow path.
    patched = KERNEL.replace("SITE(cold);", JUMPSWITCH)
    for name, source in (("base", KERNEL), ("inline", "\n\n\n" + patched)):
        (directory := tmp_path / "kernels" / name).mkdir(parents=True)
        kernels[name] = compile_toy_kernel(directory, source)
    monkeypatch.setattr(
        artifacts.Artifacts, "get_kernel", lambda self, cell: kernels[cell.config.name]
    )
    monkeypatch.setattr(lab.engine.Fake, "run", run_fake_cell)
    specs = engines.get_engine_specs()
    monkeypatch.setitem(specs, "fake", replace(specs["fake"], records_sites=True))
    assert lab.run("--config=base,inline", "--workload=lmbench.read", "--repeat=2")[0] == 0
    shutil.rmtree(tmp_path / "kernels")
    shutil.rmtree(lab.out / "cells")
    return lambda *arguments: lab.command("sites", lab.out, *arguments)


def split_normalized_lines(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_sites_are_ranked_and_named_independently_of_load_address(run_sites):
    lines = split_normalized_lines(run_sites("--config=base")[1])
    start = lines.index("cycles of all branches misses site, and its targets") + 1
    assert lines[start : start + 9] == [
        "80.0 20.0% 4.00 4.00 reader core.c:5 (retpoline call)",
        "inlined: helper at core.c:7",
        "3.00 3.00 75.0% fast",
        "1.00 1.00 25.0% slow",
        "40.0 10.0% 2.00 2.00 driver [my_driver] my-driver.c:2 (retpoline call)",
        "2.00 2.00 100.0% other [my_driver]",
        "10.0 2.5% 0.500 0.500 reader core.c:8 (retpoline call)",
        "0.500 0.500 100.0% [generated code]",
        "130 32.5% 6.50 6.50 all 3 sites",
    ]


def test_site_is_matched_across_kernels_with_shifted_lines(run_sites, lab):
    assert "-60.0 -3.00 4.00 1.00 reader core.c:5 -> fast, ..." in split_normalized_lines(
        run_sites()[1]
    )
    [case] = json.loads(run_sites("--config=base,+inline", "--json")[1])["cases"]
    lines = [(site["base"]["line"], site["inline"]["line"]) for site in case["sites"]]
    assert lines == [(5, 8), (2, 2), (8, 11)]
    assert "reader  core.c:5  -&gt; fast" in Path(lab.write_report(lab.out)).read_text()


def test_damaged_or_missing_site_table_is_reported(run_sites, lab):
    assert "did you mean 'inline'" in run_sites("--config=inlin")[1]
    (lab.out / table.FILE).write_bytes((lab.out / table.FILE).read_bytes()[:-20])
    assert "is not as jumpswitch wrote it" in run_sites()[1]
    (lab.out / table.FILE).unlink()
    status, text = run_sites()
    assert status == 1 and "has no site data: it lacks sites.csv.xz" in text
