"""Create the kernels of a comparison from its command-line options. The first is the baseline."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from jumpswitch.definitions.configuration import (
    Configuration,
    define_configuration,
    load_builtin_configurations,
    load_configuration,
)
from jumpswitch.engines import get_engine_spec
from jumpswitch.errors import LabError
from jumpswitch.kernel import checkout, kconfig, patch, prebuilt

STOCK = "stock"
MAX_KERNELS = 32
MAX_NAME_LENGTH = 32

# The baseline's boot parameters to drop when a parameter is added or a Kconfig option is unset.
_OVERRIDDEN_PARAMETERS = {
    "mitigations": ("spectre_v2", "pti"),
    "kaslr": ("nokaslr",),
    "nokaslr": ("kaslr",),
    "nopti": ("pti",),
    "nospectre_v2": ("spectre_v2",),
    "CONFIG_CPU_MITIGATIONS": ("spectre_v2", "pti"),
    "CONFIG_MITIGATION_PAGE_TABLE_ISOLATION": ("pti",),
    "CONFIG_MITIGATION_RETPOLINE": ("spectre_v2",),
    "CONFIG_PAGE_TABLE_ISOLATION": ("pti",),
    "CONFIG_RETPOLINE": ("spectre_v2",),
}


def _parse_cmdline(cmdline: str) -> dict[str, str]:
    try:
        words = shlex.split(cmdline)
    except ValueError as error:
        raise LabError(f"cannot parse the command line {cmdline!r}: {str(error).lower()}") from None
    if not words:
        raise LabError(f"the command line {cmdline!r} has no boot parameter")
    return {key: value for key, _, value in (word.partition("=") for word in words)}


def _derive_configuration(
    parent: Configuration, name: str, description: str, **keys: object
) -> Configuration:
    slug = re.sub(r"[^\w.-]+", "-", name, flags=re.ASCII)[:MAX_NAME_LENGTH].strip(".-") or "changed"
    table = {"extends": parent.name, "description": description, **keys}
    return define_configuration(slug, table, Path(name), user_defined={parent.name: parent})


@dataclass(frozen=True)
class Change:
    """Patches, Kconfig options, boot parameters and modules to apply to a kernel."""

    patches: Sequence[Path] = ()
    fragments: Sequence[Path] = ()
    cmdlines: Sequence[str] = ()
    dotconfig: Path | None = None
    modules: Sequence[str] = ()

    def __bool__(self) -> bool:
        return bool(self._list_files() or self.cmdlines or self.modules)

    def _list_files(self) -> list[Path]:
        return [*filter(None, [self.dotconfig]), *self.patches, *self.fragments]

    def split_changes(self) -> Iterator[Change]:
        """Yield a separate change for each patch, fragment and command line."""
        yield from (Change(patches=[path]) for path in self.patches)
        yield from (Change(fragments=[path]) for path in self.fragments)
        yield from (Change(cmdlines=[text]) for text in self.cmdlines)

    @property
    def name(self) -> str:
        names = [
            *(path.resolve().stem for path in (*self.patches, *self.fragments)),
            *self.cmdlines,
        ]
        return names[0] if len(names) == 1 else "changed"

    def __str__(self) -> str:
        files = (path.resolve().name for path in self._list_files())
        return ", ".join([*files, *self.cmdlines, *self.modules])

    def _read_kconfig_options(self, loads_modules: bool) -> dict[str, str]:
        options = {
            key: value
            for path in self.fragments
            for key, value in kconfig.read_fragment(path).items()
        }
        module_options = [key for key, value in options.items() if value == "m"]
        if module_options and not loads_modules:
            raise LabError(
                f"{module_options[0]}=m would change nothing, as no module is loaded; use =y"
            )
        return options

    def apply_to(self, parent: Configuration, name: str, description: str) -> Configuration:
        if parent.build.prebuilt and self._list_files():
            raise LabError(f"{parent.name} is prebuilt, so only its command line can change")
        dotconfig = self.dotconfig or parent.build.dotconfig
        if self.modules and not dotconfig:
            raise LabError("--module requires --dotconfig; otherwise build the code in with =y")
        for path in self.patches:
            patch.read_patches(path)
        options = self._read_kconfig_options(loads_modules=bool(dotconfig))
        unset = [key for key, value in options.items() if value == "n"]
        added = {
            key: value for text in self.cmdlines for key, value in _parse_cmdline(text).items()
        }
        if (
            "kaslr" in added
            and parent.build.prebuilt
            and prebuilt.is_vmlinux(parent.build.prebuilt)
        ):
            raise LabError(f"kaslr needs a bzImage, and {parent.build.prebuilt.name} is a vmlinux")
        overridden = {
            key for word in (*added, *unset) for key in _OVERRIDDEN_PARAMETERS.get(word, ())
        }
        inherited = {
            key: value for key, value in parent.parameters.items() if key not in overridden
        }
        build: dict[str, object] = {
            "patches": [path.absolute() for path in self.patches],
            "fragments": [path.absolute() for path in self.fragments],
        }
        if self.dotconfig:
            kconfig.read_dotconfig(self.dotconfig)
            build |= {"dotconfig": self.dotconfig.absolute(), "modules": list(self.modules)}
        if inherited != parent.parameters:
            parent = parent.model_copy(update={"parameters": inherited, "expect": {}})
        return _derive_configuration(parent, name, description, build=build, parameters=added)


def split_range(text: str) -> list[str]:
    """Return the one revision of a `--rev`, or both ends of its range. An empty end is HEAD."""
    return [endpoint or "HEAD" for endpoint in text.split("..", 1)]


@dataclass(frozen=True)
class KernelOrigins:
    """The kernels that are named directly, and not derived from the baseline by a change."""

    configs: Sequence[str] = ()
    sources: Sequence[Path] = ()
    revisions: Sequence[str] = ()
    prebuilt: Sequence[Path] = ()

    def _resolve_revisions(self, stock: Configuration) -> Iterator[Configuration]:
        if len(self.sources) != 1:
            raise LabError("--rev needs one --source, which is its git repository")
        source = self.sources[0].resolve()
        for text in self.revisions:
            for revision in split_range(text):
                commit = checkout.resolve_commit(source, revision)
                description = f"{source.name} at {revision} (commit {commit[:12]})"
                build = {"source": source, "revision": commit}
                yield _derive_configuration(stock, revision, description, build=build)

    def list_configurations(self, has_changes: bool) -> list[Configuration]:
        """Return the kernels. Add a second one if there is only one and `has_changes` is false."""
        stock = load_configuration(STOCK)
        configs = [load_configuration(name) for name in self.configs]
        configs += self._resolve_revisions(stock) if self.revisions else ()
        if not self.revisions or (len(configs) == 1 and not self.prebuilt and not has_changes):
            for path in map(Path.resolve, self.sources):
                name = re.sub(r"\.(tar(\.\w+)?|t[gx]z)$", "", path.name)
                description = f"{path.name}, as it is" + (" on disk" if path.is_dir() else "")
                configs.append(
                    _derive_configuration(stock, name, description, build={"source": path})
                )
        for path in self.prebuilt:
            name, build = path.name.partition("_")[0], {"prebuilt": path.absolute()}
            configs.append(
                _derive_configuration(stock, name, f"{path.name}, prebuilt", build=build)
            )
        if not configs or (len(configs) == 1 and not has_changes):
            configs.insert(0, stock)
        return configs


def _make_names_unique(kernels: Sequence[Configuration]) -> Iterator[Configuration]:
    """Yield `kernels`, with a numeric suffix on each duplicate name.

    A built-in name counts as used, or the report would mistake the kernel for that built-in.
    """
    builtins, used_names = load_builtin_configurations(), set[str]()
    for kernel in kernels:
        name, suffix = kernel.name, 1
        while name in used_names or builtins.get(name, kernel).description != kernel.description:
            name = f"{kernel.name}-{(suffix := suffix + 1)}"
        used_names.add(name)
        yield (
            kernel
            if name == kernel.name
            else kernel.model_copy(update={"name": name, "label": name})
        )


def select_variants(
    origins: KernelOrigins, common: Change, changes: Change, together: bool
) -> list[Configuration]:
    """Return `origins` with `common` applied, and then the baseline with each of `changes`."""
    if not (changes or origins.configs or origins.sources or origins.prebuilt or origins.revisions):
        raise LabError(
            "there is nothing to compare: pass --patch, --kconfig, --cmdline, --config, --source, "
            "--rev or --kernel"
        )
    kernels = list(_make_names_unique(origins.list_configurations(bool(changes))))
    if common:
        kernels = [
            common.apply_to(kernel, f"my-{kernel.name}", f"{kernel.description}; with {common}")
            for kernel in kernels
        ]
    baseline = kernels[0]
    for change in [changes] if together and changes else changes.split_changes():
        kernels.append(change.apply_to(baseline, change.name, f"{baseline.name} with {change}"))
    if len(kernels) > MAX_KERNELS:
        raise LabError(
            f"a comparison has at most {MAX_KERNELS} kernels, not {len(kernels)}; "
            "is --together missing?"
        )
    return list(_make_names_unique(kernels))


def align_boot_parameters(kernels: Sequence[Configuration], engine: str) -> list[Configuration]:
    """Return `kernels` with the parameters that make `engine` boot them all in the same way."""
    builds = [kernel.build for kernel in kernels]
    shared = get_engine_spec(engine).get_shared_boot_parameters(builds)
    return [
        kernel.model_copy(update={"parameters": {**shared, **kernel.parameters}})
        for kernel in kernels
    ]
