"""Parse, format and check Kconfig fragments."""

import difflib
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from jumpswitch.definitions.schema import MAX_FILE_BYTES, read_text
from jumpswitch.errors import LabError
from jumpswitch.kernel.decompression import DECOMPRESSION_ERRORS, read_decompressed

_SETTING = re.compile(r"^(?:(CONFIG_\w+)=(.*?)|# (CONFIG_\w+) is not set)\s*$", re.MULTILINE)

# A user's line may differ from Kconfig's syntax in case, spacing and a trailing comment.
_NAME = r"CONFIG_(?P<name>(?a:\w+))"
_VALUE = r"""(?P<value>[ymn]|-?[0-9]+|0x[0-9a-f]+|[0-9a-f]+|"(?:[^"\\]|\\.)*")"""
_COMMENT = r"(?:\s*#.*)?"
_ASSIGNMENT_LINE = re.compile(rf"{_NAME}\s*=\s*{_VALUE}{_COMMENT}", re.IGNORECASE)
_UNSET_LINE = re.compile(rf"#\s*{_NAME}\s+is\s+not\s+set{_COMMENT}", re.IGNORECASE)
_COMMENT_LINE = re.compile(r"#+\s*(?P<prefix>CONFIG[-_ ])?(?P<name>\w+)(?P<rest>.*)", re.IGNORECASE)

ASSIGNMENT_SYNTAX = 'CONFIG_NAME=value, where value is y, n, a number or a "string"'
UNSET_PHRASE = "isnotset"
UNSET_SYNONYMS = {"n", "off", "isoff", "disabled", "isdisabled", "unset", "isnotenabled"}
MIN_PHRASE_SIMILARITY = 0.75


def parse_fragments(fragments: Iterable[str]) -> dict[str, str]:
    """Return each option's value, or "n" if it is not set. A later setting overrides."""
    settings = _SETTING.findall("\n".join(fragments))
    return {name or unset: value if name else "n" for name, value, unset in settings}


def _resembles_unset_line(comment: str) -> bool:
    """Return whether `comment` may be a mistyped `# CONFIG_NAME is not set`."""
    if not (parts := _COMMENT_LINE.match(comment)):
        return False
    phrase = re.sub(r"[\W_]", "", parts["rest"].partition("#")[0]).lower()
    if not (parts["prefix"] or parts["name"].isupper()):
        return phrase == UNSET_PHRASE
    return (
        phrase.startswith(UNSET_PHRASE)
        or phrase in UNSET_SYNONYMS
        or difflib.SequenceMatcher(a=phrase, b=UNSET_PHRASE).ratio() >= MIN_PHRASE_SIMILARITY
    )


def _parse_line(line: str, location: str) -> tuple[str, str] | None:
    """Return the option that a stripped `line` sets and its value, or None for a comment."""
    if unset := _UNSET_LINE.fullmatch(line):
        name, value = unset["name"], "n"
    elif assignment := _ASSIGNMENT_LINE.fullmatch(line):
        name, value = assignment["name"], assignment["value"]
    elif not line or (line.startswith("#") and not _resembles_unset_line(line)):
        return None
    else:
        expected = "# CONFIG_NAME is not set" if line.startswith("#") else ASSIGNMENT_SYNTAX
        raise LabError(f"{location}: {line[:80]!a} is not {expected}")
    # Some options have lower-case letters, such as CONFIG_SCSI_DC395x.
    name = name.upper() if name.islower() else name
    return f"CONFIG_{name}", value.lower() if value in ("Y", "M", "N") else value


def read_fragment(path: Path) -> dict[str, str]:
    """Return the options of a user's fragment. Reject invalid lines, which Kconfig would skip."""
    text = read_text(path)
    if "Automatically generated file; DO NOT EDIT" in text:
        raise LabError(f"{path} is a complete .config, not a fragment; give it as the dotconfig")
    lines = enumerate(text.split("\n"), 1)
    settings = (_parse_line(line.strip(), f"{path}:{number}") for number, line in lines)
    if not (options := dict(filter(None, settings))):
        raise LabError(f"{path} sets no option")
    return options


def read_dotconfig(path: Path) -> dict[str, str]:
    """Return the options of a complete .config, which may be compressed, as /proc/config.gz is."""
    try:
        with path.open("rb") as file:
            content = read_decompressed(file, MAX_FILE_BYTES + 1)
    except DECOMPRESSION_ERRORS as error:
        raise LabError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    if len(content) > MAX_FILE_BYTES:
        raise LabError(f"{path} is larger than the limit of 1 MiB")
    try:
        options = parse_fragments([content.decode("utf-8-sig")])
    except UnicodeDecodeError:
        raise LabError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    if options.get("CONFIG_X86_64") != "y":
        raise LabError(f"{path} is not a complete .config for x86-64: it lacks CONFIG_X86_64=y")
    return options


def format_options(options: Mapping[str, str]) -> str:
    return "".join(f"{name}={value}\n" for name, value in options.items())


def check_options(requested: Mapping[str, str], config: str) -> None:
    """Raise LabError unless the .config text `config` has each `requested` value.

    Kconfig silently drops an option whose dependencies are unmet.
    """
    actual = parse_fragments([config])
    dropped = {name: value for name, value in requested.items() if actual.get(name, "n") != value}
    if dropped:
        raise LabError(
            "Kconfig did not accept these options; check their names and dependencies:\n"
            f"{format_options(dropped)}"
        )


def list_undefined_options(names: Iterable[str], config: str, tree: Path) -> list[str]:
    """Return those of `names` that no Kconfig file in `tree` defines. `config` is its .config."""
    undefined = set(names) - parse_fragments([config]).keys()
    # An option with unmet dependencies is absent from .config too.
    for file in tree.rglob("Kconfig*") if undefined else ():
        if file.is_file():
            defined = re.findall(rb"^\s*(?:menu)?config\s+(\w+)", file.read_bytes(), re.MULTILINE)
            undefined -= {f"CONFIG_{name.decode()}" for name in defined}
    return sorted(undefined)
