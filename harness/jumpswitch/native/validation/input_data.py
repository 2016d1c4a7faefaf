"""Write the inputs of the validation programs: the scripts in inputs/, and deterministic data."""

import random
import shutil
from collections.abc import Iterator
from pathlib import Path

SCRIPT_DIRECTORY = Path(__file__).with_name("inputs")

ITEM_COUNT = 2500
REQUEST_COUNT = 5000
DOCUMENT_COUNT = 1000
WORDS = (
    *("amber", "bolt", "copper", "drill", "edge", "flange", "gasket", "hinge", "iron", "joint"),
    *("keyway", "lathe", "mandrel", "nut", "oil", "pulley", "rivet", "spindle", "tap", "washer"),
)


def _generate_catalogue(rng: random.Random) -> Iterator[str]:
    def generate_text(max_word_count: int) -> str:
        return " ".join(rng.choices(WORDS, k=rng.randint(1, max_word_count)))

    yield '<?xml version="1.0"?>\n<catalogue xmlns="urn:parts" xmlns:p="urn:prices">'
    for index in range(ITEM_COUNT):
        yield f'<item id="i{index}" kind="{rng.choice(WORDS)}">\n  <name>{generate_text(3)}</name>'
        yield f'  <p:price currency="EUR">{rng.uniform(1, 500):.2f}</p:price>'
        for _ in range(rng.randint(0, 3)):
            note = f"{generate_text(12)} &amp; <em>{generate_text(2)}</em> {generate_text(6)}"
            yield f"  <note>{note}</note>"
        if rng.random() < 0.2:
            yield f"  <!-- {generate_text(8)} -->"
        yield "</item>"
    yield "</catalogue>"


def _generate_requests(rng: random.Random) -> Iterator[str]:
    for _ in range(REQUEST_COUNT):
        client = f"10.0.{rng.randrange(8)}.{rng.randrange(256)}"
        time = f"{rng.randrange(24):02}:{rng.randrange(60):02}"
        method = rng.choice(("GET", "GET", "GET", "POST"))
        path = "/".join(rng.choices(WORDS, k=rng.randint(1, 4)))
        suffix = rng.choice((".html", ".png", ".css", ""))
        status = rng.choice((200, 200, 200, 200, 304, 404))
        sizes = f"{rng.randrange(50000)} {rng.randrange(900)}"
        yield f"{client} {time} {method} /{path}{suffix} {status} {sizes}"


def _generate_inventory(rng: random.Random) -> Iterator[str]:
    for index in range(DOCUMENT_COUNT):
        yield f"---\nid: {index}\nname: '{rng.choice(WORDS)} {rng.choice(WORDS)}'"
        yield f"tags: [{', '.join(rng.choices(WORDS, k=rng.randint(1, 5)))}]\nparts:"
        for _ in range(rng.randint(1, 4)):
            yield f"  - kind: {rng.choice(WORDS)}\n    size: {{width: {rng.randrange(100)}}}"
        if rng.random() < 0.3:
            yield f"note: |\n  {' '.join(rng.choices(WORDS, k=8))}"


def write_inputs(directory: Path) -> None:
    shutil.copytree(SCRIPT_DIRECTORY, directory, dirs_exist_ok=True)
    for name, generate_lines in (
        ("catalogue.xml", _generate_catalogue),
        ("requests.log", _generate_requests),
        ("inventory.yaml", _generate_inventory),
    ):
        (directory / name).write_text("\n".join(generate_lines(random.Random(0))) + "\n")
