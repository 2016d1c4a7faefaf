"""Cache the cells of a deterministic engine, so that a baseline's cells run only once."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path

import jumpswitch
from jumpswitch.definitions.cell import Cell, Sample
from jumpswitch.engines.base import Engine
from jumpswitch.guest import job
from jumpswitch.kernel.binary import Kernel
from jumpswitch.store.cell_results import CELL_SAMPLES_FILE, DamagedCellError, read_cell_samples
from jumpswitch.system import cache


class CachedEngine:
    """A wrapper that stores every successful cell of an engine in the cache."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.name, self.cpu, self.jobs = engine.name, engine.cpu, engine.jobs
        self._settings_digest = cache.compute_digest(
            engine.describe(), Path(jumpswitch.__file__).parent
        )

    def describe(self) -> Mapping[str, object]:
        return self._engine.describe()

    def _compute_key(self, cell: Cell, kernel: Kernel, image: Path) -> str:
        return cache.compute_digest(
            (self._settings_digest, kernel.directory.name, image.parent.name),
            (job.format_cmdline(cell), cell.config.expect, cell.repetition, cell.params),
            cell.workload.model_dump(mode="json"),
        )

    def is_cached(self, cell: Cell, kernel: Kernel, image: Path) -> bool:
        return cache.has_entry("cells", self._compute_key(cell, kernel, image))

    def run(self, cell: Cell, kernel: Kernel, image: Path, directory: Path) -> list[Sample]:
        def build_entry(entry: Path) -> None:
            samples = self._engine.run(cell, kernel, image, directory)
            shutil.copytree(directory, entry / "cell")
            (entry / CELL_SAMPLES_FILE).write_text(json.dumps(samples))

        key = self._compute_key(cell, kernel, image)
        entry = cache.get_or_build("cells", key, build_entry)
        try:
            samples = read_cell_samples(entry)
        except DamagedCellError, FileNotFoundError:
            # An entry without a manifest is not checked by the cache.
            cache.discard_entry(entry)
            samples = read_cell_samples(cache.get_or_build("cells", key, build_entry))
        shutil.copytree(entry / "cell", directory, dirs_exist_ok=True)
        return samples
