"""Profiles of real guests: their sums, their stacks, and `jumpswitch profile` on them."""

import base64
import json
import subprocess
import sys
from pathlib import Path

import pytest

from boot import slow
from jumpswitch import store
from jumpswitch.analysis.profiles import load_profiles
from jumpswitch.analysis.testbed import split
from jumpswitch.guest import image
from jumpswitch.profiling.cell_profile import METRICS

pytestmark = pytest.mark.guest

PROGRAM_SOURCE = Path(__file__).with_name("profiled.c")
ITERATIONS = 50


def run_command(*arguments):
    command = [Path(sys.executable).with_name("jumpswitch"), *arguments]
    result = subprocess.run(command, text=True, capture_output=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def read_cases(directory, *options):
    return json.loads(run_command("profile", directory, "--json", *options))["cases"]


@pytest.fixture(scope="module")
def pti_comparison(tmp_path_factory):
    directory = tmp_path_factory.mktemp("pti") / "run"
    options = ("--engine=model", "--repeat=2", "--workload=lmbench.read", f"--out={directory}")
    return directory, run_command("compare", "--config=base", "--cmdline=pti=off", *options)


@pytest.fixture(scope="module")
def program_run(tmp_path_factory):
    """Run a program that the set-up creates, so that the image does not have it."""
    directory = tmp_path_factory.mktemp("program")
    program = directory / "profiled"
    flags = [flag for flag in image.CFLAGS if flag != "-s"]
    subprocess.run(["gcc", *flags, "-g", PROGRAM_SOURCE, "-o", program], check=True)
    encoded = base64.b64encode(program.read_bytes()).decode()
    (directory / "experiment.toml").write_text(f"""
        [workload.program]
        setup = "echo {encoded} | base64 -d >profiled; chmod +x profiled"
        command = "./profiled"
        parallel = true

        [[matrix]]
        configs = ["base"]
        workloads = ["program"]
        repetitions = 1
    """)
    options = ("--engine=model", "--cpu=haswell", f"--out={directory}/run")
    run_command("run", directory / "experiment.toml", *options)
    return store.load(directory / "run")


@pytest.mark.parametrize("metric", METRICS)
def test_functions_sum_to_the_totals(program_run, metric):
    [case] = load_profiles(program_run)
    [expected] = split(program_run.samples)[0].counters()[metric]
    actual = case.summarise_functions(["base"], metric).compute_means()["base"].sum()
    assert actual == pytest.approx(expected, rel=0.001, abs=1)


@pytest.mark.parametrize(
    ("function", "expected_callers"),
    [
        ("spin [profiled]", [("main", "send_signal"), ("main", "migrate")]),
        ("__x64_sys_sched_setaffinity", [("main", "migrate")]),
        ("pipe_read", [("main", "ping", "exchange_byte"), ("run_thread", "pong", "exchange_byte")]),
        ("__x64_sys_getppid", [("handle_signal",)]),
    ],
)
def test_stacks_survive_switches_signals_and_migrations(program_run, function, expected_callers):
    [case] = load_profiles(program_run)
    instructions_by_callers = {}
    for stack, costs in case.average_stacks("base").items():
        if function in stack and "profiled" in " ".join(stack):
            frames = [frame.split() for frame in stack[: stack.index(function)]]
            callers = tuple(name for name, *binary in frames if binary == ["[profiled]"])
            callers = tuple(name for name in callers if name not in ("_start", "move_to_cpu"))
            instructions_by_callers[callers] = instructions_by_callers.get(callers, 0) + costs[1]
    assert set(instructions_by_callers) == set(expected_callers)
    if function.startswith("spin"):
        assert len({round(count) for count in instructions_by_callers.values()}) == 1


def test_fault_is_below_its_function_and_interrupt_is_not(program_run):
    [case] = load_profiles(program_run)
    stacks = case.average_stacks("base")
    assert any(
        "touch_page [profiled]" in stack and stack[-1] == "handle_mm_fault" for stack in stacks
    )
    roots = {stack[0] for stack in stacks if "asm_sysvec_apic_timer_interrupt" in stack}
    assert roots == {"[interrupt]"}


def test_program_is_annotated_with_its_source(program_run):
    [case] = read_cases(
        program_run.directory, "--annotate=main [profiled]", "--metric=instructions"
    )
    [line] = (line for line in case["lines"] if line["text"].strip() == "ping();")
    [call] = (item for item in line["instructions"] if item["text"] == "call ping [profiled]")
    assert call["executions"] == call["self"]["base"] == ITERATIONS
    assert call["callees"] > 1000 * ITERATIONS


def test_ten_functions_explain_pti(pti_comparison):
    directory, output = pti_comparison
    [case] = read_cases(directory)
    before, after = (case["total"][config] for config in case["configs"])
    changes = [row["self_change"]["value"] for row in case["functions"]]
    assert [abs(change) for change in changes] == sorted(map(abs, changes), reverse=True)
    assert 0.9 < sum(changes[:10]) / (after - before) < 1.1
    assert f"cycles in {case['functions'][0]['function']}\n" in output


def test_kernel_annotation_shows_the_code_that_ran(pti_comparison):
    """Without PTI, an alternative jumps over the CR3 write that vmlinux has in both."""
    [case] = read_cases(pti_comparison[0], "--annotate=entry_SYSCALL_64")
    [(line, write)] = (
        (line, item)
        for line in case["lines"]
        for item in line["instructions"]
        if item["text"] == "mov %rdi,%cr3"
    )
    assert "SWITCH_TO_USER_CR3" in line["text"] and line["file"] == "arch/x86/entry/entry_64.S"
    assert list(write["self"]) == case["configs"][:1]


def test_lines_sum_to_the_functions(pti_comparison):
    [by_function], [by_line] = (read_cases(pti_comparison[0], *x) for x in ([], ["--lines"]))
    assert by_line["total"] == pytest.approx(by_function["total"], rel=1e-5)
    assert "fs/read_write.c" in {row["file"] for row in by_line["lines"]}


def test_redis_region_excludes_the_periodic_task(tmp_path):
    """At Redis's default frequency, it is in every region of this configuration."""
    options = ("--config=search", "--workload=redis.get", "--repeat=1", f"--out={tmp_path}/run")
    run_command("run", "paper", "--engine=model", "--cpu=haswell", *options)
    [case] = read_cases(tmp_path / "run")
    functions = {row["function"].split()[0] for row in case["functions"]}
    assert "processCommand" in functions and "serverCron" not in functions


@slow.SKIP_UNLESS_ENABLED
def test_added_line_is_found_and_marked(tmp_path):
    patch = Path(__file__).with_name("slowdowns.patch")
    options = ("--engine=model", "--workload=lmbench.write", f"--out={tmp_path}/run")
    run_command("compare", f"--patch={patch}", *options)
    [case] = read_cases(tmp_path / "run", "--metric=instructions")
    assert case["functions"][0]["function"] == "write_null"
    [case] = read_cases(tmp_path / "run", "--annotate=write_null")
    [added] = (line for line in case["lines"] if line["mark"] == "+")
    assert "int planted" in added["text"] and len(added["instructions"]) == 33
