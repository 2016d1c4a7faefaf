"""The model's error on kernel paths, as `jumpswitch native --kernel --validate` measures it."""

import json

from jumpswitch import paths
from jumpswitch.definitions.schema import Definition, read_toml

MODEL_ERROR_FILE = paths.QEMU_MODEL / "error.toml"


class ModelError(Definition):
    """Mean absolute errors over kernel paths, with the CPU profile measured on the same host."""

    cpu: str
    """The host's CPU."""
    path_count: int
    cycles_percent: float
    """Of the cycles of one pass."""
    overhead_percent: float
    """Of the retpolines' overhead, relative to its measured size."""
    distance_points: float
    """Of promotion's overhead over plain indirect branches, in percentage points."""

    def format_toml(self) -> str:
        items = self.model_dump().items()
        return "".join(f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in items)

    def format_sentence(self) -> str:
        return (
            f"Over {self.path_count} kernel paths on {self.cpu}, the model's mean error is "
            f"{self.cycles_percent:.1f}% of the cycles, {self.overhead_percent:.1f}% of the "
            f"retpolines' overhead, and {self.distance_points:.1f} points of promotion's overhead."
        )


def load_model_error() -> ModelError:
    """Return the error of this version of the model, on the held-out paths."""
    return ModelError.parse(read_toml(MODEL_ERROR_FILE), MODEL_ERROR_FILE)
