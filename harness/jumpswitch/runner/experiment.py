"""Load experiments: the configurations, workloads, repetitions and parameter sweeps of a run."""

import itertools
import re
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, StrictInt, field_validator, model_validator

from jumpswitch import paths
from jumpswitch.definitions.cell import MAX_VCPUS, VCPUS, Cell
from jumpswitch.definitions.configuration import (
    Configuration,
    define_configuration,
    flatten_table,
    load_builtin_configurations,
    load_configuration,
)
from jumpswitch.definitions.cpu_profile import (
    check_cpu_override,
)
from jumpswitch.definitions.schema import (
    Definition,
    OneOrMany,
    format_unknown_name,
    make_validation_error,
    read_toml,
)
from jumpswitch.definitions.workload import (
    Tables,
    Workload,
    define_workload,
    load_builtin_workloads,
    select_workloads,
)
from jumpswitch.engines import get_engine_spec
from jumpswitch.errors import LabError

MAX_REPETITIONS = 1000
MAX_CELLS = 100_000
MAX_DEFINITIONS = 200
DEFAULT_PARENT = "stock"
REFERENCE_KEYS = ("baseline", "layout_control_for")
"""The keys of a configuration whose value names another configuration."""
# Parameters appear on the kernel command line and in samples.csv, and must need no quoting.
PARAMETER_NAME = re.compile(r"[A-Za-z][\w.-]*", re.ASCII)
PARAMETER_VALUE = re.compile(r"[\w.,:+/-]+", re.ASCII)


def _normalize_sweep_values(raw_value: object) -> list[str]:
    items = raw_value if isinstance(raw_value, list) else [raw_value]
    return list(dict.fromkeys(str(int(item) if isinstance(item, bool) else item) for item in items))


def _check_parameter(key: str, values: Sequence[str]) -> None:
    if not PARAMETER_NAME.fullmatch(key):
        raise LabError(f"{key!r} is not the name of a boot parameter")
    if not values:
        raise LabError(f"{key} has no values")
    for value in values:
        if not PARAMETER_VALUE.fullmatch(value):
            raise LabError(f"{key} = {value!r}: a value holds only letters, digits and _.,:+/-")
        if key.startswith("cpu."):
            check_cpu_override(key, value)
        if key == VCPUS and value not in map(str, range(1, MAX_VCPUS + 1)):
            raise LabError(f"{key} = {value}: a guest has from 1 to {MAX_VCPUS} vCPUs")


Repetitions = Annotated[StrictInt, Field(ge=1, le=MAX_REPETITIONS)]


class Matrix(Definition):
    """The Cartesian product of configurations, workloads and swept parameter values."""

    configs: OneOrMany[str] = Field(min_length=1)
    workloads: OneOrMany[str] = Field(min_length=1)
    sweep: dict[str, list[str]] = Field(default_factory=dict)
    engines: OneOrMany[str] = ()
    """The engines that run this matrix. If it is empty, all do."""
    repetitions: Repetitions | None = None

    @field_validator("sweep", mode="before")
    @classmethod
    def _parse_sweep(cls, table: object) -> object:
        if not isinstance(table, dict):
            return table
        sweep = {key: _normalize_sweep_values(raw_value) for key, raw_value in flatten_table(table)}
        try:
            for key, values in sweep.items():
                _check_parameter(key, values)
        except LabError as error:
            raise ValueError(str(error)) from None
        return sweep

    def get_unsupported_reason(self, engine: str) -> str | None:
        """Return why `engine` cannot run this matrix's sweep, or None if it can."""
        for key in self.sweep:
            if reason := get_engine_spec(engine).get_unsupported_sweep_reason(key):
                return f"{engine} cannot sweep {key}: {reason}"
        return None

    def supports_engine(self, engine: str) -> bool:
        return engine in (self.engines or [engine]) and not self.get_unsupported_reason(engine)

    def iterate_points(self) -> Iterator[tuple[tuple[str, str], ...]]:
        keys = sorted(self.sweep)
        for values in itertools.product(*(self.sweep[key] for key in keys)):
            yield tuple(zip(keys, values, strict=True))


Pair = tuple[str, str]
"""The names of a workload and of a configuration."""


@dataclass(frozen=True)
class Selection:
    """Requested configurations, workloads and repetitions. An empty field filters nothing."""

    configs: tuple[str, ...] = ()
    workloads: tuple[str, ...] = ()
    repetitions: int | None = None

    @classmethod
    def from_arguments(
        cls, configs: Sequence[str], workloads: Sequence[str], repetitions: int | None = None
    ) -> Self:
        """Return the selection of the options `--config`, `--workload` and `--repeat`."""
        if repetitions is not None and not 1 <= repetitions <= MAX_REPETITIONS:
            raise LabError(
                f"--repeat takes a number from 1 to {MAX_REPETITIONS}, not {repetitions}"
            )
        return cls(tuple(configs), tuple(workloads), repetitions)

    def filter_pairs(self, matrix: Selection) -> list[Pair]:
        """Return the pairs of `matrix` that this selection includes."""
        workloads = [name for name in matrix.workloads if name in (self.workloads or [name])]
        configs = [name for name in matrix.configs if name in (self.configs or [name])]
        return list(itertools.product(workloads, configs))

    def find_missing_pairs(self, pairs: set[Pair], first_matrix: Selection) -> list[Pair]:
        """Return the requested pairs that `pairs` lacks. `first_matrix` fills an empty field."""
        if self.configs and self.workloads:
            return [
                pair
                for pair in itertools.product(self.workloads, self.configs)
                if pair not in pairs
            ]
        workloads = [
            name for name in self.workloads if name not in {workload for workload, _ in pairs}
        ]
        configs = [name for name in self.configs if name not in {config for _, config in pairs}]
        return [
            *itertools.product(workloads, first_matrix.configs),
            *itertools.product(first_matrix.workloads, configs),
        ]


class Experiment(Definition):
    name: str = Field(min_length=1)
    description: str = ""
    repetitions: Repetitions | None = None
    config: dict[str, Configuration] = Field(default_factory=dict)
    """The configurations that the file defines, in addition to the built-in ones."""
    workload: dict[str, Workload] = Field(default_factory=dict)
    matrix: OneOrMany[Matrix] = Field(min_length=1)

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        for matrix_index, matrix in enumerate(self.matrix):
            for key, names, look_up in (
                ("configs", matrix.configs, self.find_config),
                ("workloads", matrix.workloads, self._select_workloads),
                ("engines", matrix.engines, get_engine_spec),
            ):
                for index, name in enumerate(names):
                    try:
                        look_up(name)
                    except LabError as error:
                        raise ValueError(f"matrix.{matrix_index}.{key}.{index}: {error}") from None
            if matrix.engines and not any(map(matrix.supports_engine, matrix.engines)):
                reason = matrix.get_unsupported_reason(matrix.engines[0])
                raise ValueError(f"matrix.{matrix_index}.engines: {reason}")
        return self

    def find_config(self, name: str) -> Configuration:
        return load_configuration(name, self.config)

    def _select_workloads(self, *names: str) -> list[Workload]:
        return select_workloads(names, self.workload)

    def _resolve_selection(self, requested: Selection | Matrix) -> Selection:
        """Return `requested` with its labels and groups replaced by names."""
        return Selection(
            tuple(dict.fromkeys(self.find_config(name).name for name in requested.configs)),
            tuple(workload.name for workload in self._select_workloads(*requested.workloads)),
            requested.repetitions,
        )

    def get_first_config(self, selection: Selection) -> Configuration:
        return self.find_config(
            (self._resolve_selection(selection).configs or self.matrix[0].configs)[0]
        )

    def plan_cells(self, engine: str, selection: Selection) -> list[tuple[Cell, bool]]:
        """Return the cells that `engine` runs, without duplicates, in file order.

        Each is paired with whether its repetition count is the engine's default.
        """
        requested = self._resolve_selection(selection)
        matrices = [matrix for matrix in self.matrix if matrix.supports_engine(engine)]
        if not matrices:
            return []
        pairs_by_matrix = [
            (matrix, requested.filter_pairs(self._resolve_selection(matrix))) for matrix in matrices
        ]
        covered_pairs = {pair for _, pairs in pairs_by_matrix for pair in pairs}
        pairs_by_matrix.append(
            (
                matrices[0],
                requested.find_missing_pairs(covered_pairs, self._resolve_selection(matrices[0])),
            )
        )

        workloads = {**load_builtin_workloads(), **self.workload}
        default_count = get_engine_spec(engine).default_repetitions
        cells: dict[object, tuple[Cell, bool]] = {}
        for matrix, pairs in pairs_by_matrix:
            explicit_count = requested.repetitions or matrix.repetitions or self.repetitions
            for workload, config in pairs:
                for params in matrix.iterate_points():
                    for repetition in range(1, (explicit_count or default_count) + 1):
                        cell = Cell(
                            self.find_config(config), workloads[workload], repetition, params
                        )
                        cells[workload, config, params, repetition] = cell, not explicit_count
                    if len(cells) > MAX_CELLS:
                        raise LabError(f"{self.name} has more than {MAX_CELLS:,} cells; split it")
        return list(cells.values())


def _get_definition_tables(
    data: dict[str, Any], kind: str, reserved_names: Set[str], path: Path
) -> Tables:
    """Return the file's [KIND.NAME] tables, by name.

    A table shadows a built-in definition of the same name, so that a new built-in breaks no
    file. The paper's names are reserved, since the report checks its claims against them.
    """
    tables = data.get(kind, {})
    if not isinstance(tables, dict) or not all(
        isinstance(table, dict) for table in tables.values()
    ):
        raise make_validation_error(path, kind, f"expected tables of the form [{kind}.NAME]")
    if len(tables) > MAX_DEFINITIONS:
        raise make_validation_error(
            path,
            kind,
            f"{len(tables)} definitions exceed the limit of {MAX_DEFINITIONS}; split the file",
        )
    for name, keys in tables.items():
        if name in reserved_names:
            hint = f"choose another, and write `extends = {name!r}` to inherit from it"
            raise make_validation_error(path, f"{kind}.{name}", f"the name is reserved; {hint}")
        if "name" in keys:
            raise make_validation_error(
                path, f"{kind}.{name}.name", "remove this key; the table's header sets the name"
            )
    return tables


def _resolve_trainers(
    config: Configuration, workloads: dict[str, Workload], path: Path
) -> Configuration:
    if not config.build.pibe:
        return config
    try:
        trainers = select_workloads(config.build.pibe.train, workloads)
    except LabError as error:
        raise make_validation_error(
            path, f"config.{config.name}.build.pibe.train", str(error)
        ) from None
    return config.model_copy(update={"trainers": tuple(trainers)})


def _resolve_references(
    config: Configuration, configs: dict[str, Configuration], path: Path
) -> Configuration:
    """Return `config` with each of REFERENCE_KEYS checked, and a label replaced by its name."""
    names = {}
    for key in REFERENCE_KEYS:
        if (reference := getattr(config, key)) is not None:
            try:
                names[key] = load_configuration(reference, configs).name
            except LabError as error:
                raise make_validation_error(
                    path, f"config.{config.name}.{key}", str(error)
                ) from None
    return config.model_copy(update=names)


def _define_configurations(
    data: dict[str, Any], workloads: dict[str, Workload], path: Path
) -> dict[str, Configuration]:
    configs: dict[str, Configuration] = {}
    reserved_names = {
        name for name, builtin in load_builtin_configurations().items() if builtin.reserved
    }
    for name, keys in _get_definition_tables(
        data, "config", {DEFAULT_PARENT, *reserved_names}, path
    ).items():
        keys = {"extends": DEFAULT_PARENT} | keys
        config = define_configuration(name, keys, path, f"config.{name}", configs)
        configs[name] = _resolve_trainers(config, workloads, path)
    # A reference may name a configuration that the file defines later.
    return {name: _resolve_references(config, configs, path) for name, config in configs.items()}


def _define_workloads(data: dict[str, Any], path: Path) -> dict[str, Workload]:
    reserved_names = {name for name, builtin in load_builtin_workloads().items() if builtin.groups}
    tables = _get_definition_tables(data, "workload", reserved_names, path)
    return {
        name: define_workload(name, keys, path, f"workload.{name}", tables)
        for name, keys in tables.items()
    }


def list_builtin_experiments() -> dict[str, Path]:
    return {path.stem: path for path in sorted(paths.EXPERIMENTS.glob("*.toml"))}


def load_experiment(name_or_file: str) -> Experiment:
    path = list_builtin_experiments().get(name_or_file, Path(name_or_file))
    if path.name == name_or_file and not path.suffix and not path.is_file():
        raise LabError(format_unknown_name("experiment", name_or_file, list_builtin_experiments()))
    data = {"name": path.stem} | read_toml(path)
    workloads = _define_workloads(data, path)
    definitions = {"config": _define_configurations(data, workloads, path), "workload": workloads}
    return Experiment.parse(data | definitions, path)
