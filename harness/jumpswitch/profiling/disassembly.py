"""Disassemble instructions from the bytes that ran, which differ from the file's once patched."""

import re
import tempfile
from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate

from jumpswitch.system.process import run_command

LISTING_LINE = re.compile(r"^ *([0-9a-f]+):\t(.*)$", re.MULTILINE)
RELATIVE_TARGET = re.compile(r"(?:^(?:\w+ )?(?:j\w+|call|loop\w*)[\w,]* | # )0x([0-9a-f]+)$")
ADDRESS_MASK = (1 << 64) - 1


def disassemble(
    instructions: Sequence[tuple[int, bytes]], format_target: Callable[[int, int], str]
) -> list[str]:
    """Return the text of each (address, code) in `instructions`.

    `format_target` takes an instruction's index and the address that it refers to.
    """
    if not instructions:
        return []
    offsets = [0, *accumulate(len(code) for _, code in instructions)]
    with tempfile.NamedTemporaryFile() as file:
        file.write(b"".join(code for _, code in instructions))
        file.flush()
        options = ("-Dz", "--target=binary", "--architecture=i386:x86-64", "--no-show-raw-insn")
        listing = run_command(["objdump", *options, file.name], description="disassembling")
    texts = [""] * len(instructions)
    for offset, spaced_text in LISTING_LINE.findall(listing):
        index = bisect_right(offsets, int(offset, 16)) - 1
        text = " ".join(spaced_text.split())
        if match := RELATIVE_TARGET.search(text):
            target = int(match[1], 16) - offsets[index] + instructions[index][0] & ADDRESS_MASK
            text = text[: match.start(1) - len("0x")] + format_target(index, target)
        texts[index] = f"{texts[index]} {text}".lstrip()
    return texts
