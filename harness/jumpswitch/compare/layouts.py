"""Relink a kernel for each repetition, for an engine that cannot vary the layout itself.

Any patch moves code, which by itself changes the conflicts in caches and predictors. Repeated
boots of one binary would not show that effect.
"""

from jumpswitch.definitions.configuration import Configuration
from jumpswitch.runner.experiment import MAX_REPETITIONS


def get_layout(config: Configuration, repetition: int) -> Configuration:
    """Return `config` with the padding seed of `repetition`. The first keeps the build's seed.

    Link-time optimisation produces one object file, so an LTO kernel cannot be padded.
    """
    if config.build.prebuilt:
        return config
    # KASLR is done by the decompressor. Without it, the engines boot vmlinux.
    needs_bzimage = "kaslr" in config.parameters
    seed = config.build.padding_seed
    if config.build.is_lto:
        needs_bzimage |= config.build.bzimage
    elif repetition > 1:
        seed = (seed or 0) * MAX_REPETITIONS + repetition - 1
    build = config.build.model_copy(update={"padding_seed": seed, "bzimage": needs_bzimage})
    return config.model_copy(update={"build": build})
