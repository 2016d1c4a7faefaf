"""Select the engines that `--engine` names."""

import logging
from collections.abc import Callable, Sequence

from jumpswitch import engines
from jumpswitch.definitions.cpu_profile import load_cpu_profile
from jumpswitch.definitions.schema import format_unknown_name
from jumpswitch.engines.base import Engine, EngineOptions
from jumpswitch.errors import LabError
from jumpswitch.qemu.kvm_probe import BootFilesFactory, find_problem

logger = logging.getLogger(__name__)

AUTO = "auto"


def _list_auto_candidates(options: EngineOptions) -> list[str]:
    """Return the engines that `auto` may select, best first. `--cpu` excludes some."""
    ranked = sorted(
        (spec.auto_priority, name)
        for name, spec in engines.get_engine_specs().items()
        if spec.auto_priority is not None and (not options.cpu or "cpu" in spec.option_names)
    )
    return [name for _, name in ranked]


def check_option_is_used(option_name: str, engine_names: Sequence[str]) -> None:
    """Raise LabError unless one of `engine_names` reads the field `option_name` of the options."""
    specs = engines.get_engine_specs()
    using_engines = [name for name, spec in specs.items() if option_name in spec.option_names]
    candidates = _list_auto_candidates(EngineOptions()) if AUTO in engine_names else []
    if {*engine_names, *candidates}.isdisjoint(using_engines):
        raise LabError(
            f"--engine {','.join(engine_names)} does not use --{option_name.replace('_', '-')}; "
            f"add --engine {' or '.join(using_engines)}"
        )


def create_named_engines(names: Sequence[str], options: EngineOptions) -> dict[str, Engine]:
    """Validate `names` and `options`, and create each engine that is named, except `auto`."""
    valid_names = [AUTO, *engines.get_engine_specs()]
    if unknown_names := [name for name in names if name not in valid_names]:
        raise LabError(format_unknown_name("engine", unknown_names[0], valid_names))
    if options.cpu:
        check_option_is_used("cpu", names)
        load_cpu_profile(options.cpu)
    if options.boot_cpu is not None:
        check_option_is_used("boot_cpu", names)
    return {name: engines.create_engine(name, options) for name in names if name != AUTO}


def select_engines(
    names: Sequence[str],
    options: EngineOptions,
    get_boot_files: BootFilesFactory,
    find_kvm_problem: Callable[..., str] = find_problem,
) -> list[Engine]:
    """Create each of the named engines once, in the order of `names`."""
    specs, selected = engines.get_engine_specs(), create_named_engines(names, options)
    candidates = _list_auto_candidates(options)
    fallback = next(name for name in candidates if not specs[name].requires_kvm)
    if any(specs[name].requires_kvm for name in selected) and (
        problem := find_kvm_problem(get_boot_files, retry_failed=True)
    ):
        raise LabError(f"KVM does not work here: {problem}. `--engine {fallback}` works anywhere")
    if AUTO not in names:
        return list(selected.values())

    name = candidates[0]
    if specs[name].requires_kvm and (
        problem := find_kvm_problem(get_boot_files, retry_failed=False)
    ):
        logger.info("Using --engine %s, since KVM does not work here: %s", fallback, problem)
        name = fallback
    selected = {name: engines.create_engine(name, options)} | selected
    ordered_names = dict.fromkeys(name if named == AUTO else named for named in names)
    return [selected[named] for named in ordered_names]
