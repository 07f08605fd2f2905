"""The jobs that the benchmarks run, the same for structgen and for every peer."""

import csv
import json
import platform
import re
import sys
import tomllib
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ValidationError

GREEDY = {"temperature": 0, "max_new_tokens": 256}


class Restaurant(BaseModel):
    name: str
    venue: Literal["coffee shop", "pub", "restaurant"] | None
    food: Literal["Chinese", "English", "Fast food", "French", "Indian", "Italian", "Japanese"] | None
    area: Literal["city centre", "riverside"] | None
    family_friendly: bool | None
    near: str | None


class Query(BaseModel):
    intent: Literal[
        "activate_my_card",
        "age_limit",
        "cancel_transfer",
        "change_pin",
        "exchange_rate",
        "lost_or_stolen_card",
        "request_refund",
        "terminate_account",
    ]


class Character(BaseModel):
    name: str
    eye_color: str
    house: str


class Workload(NamedTuple):
    schema: type[BaseModel]
    prompt: str


_OPENING = tomllib.loads((Path(__file__).parents[1] / "structgen/recipe/ready/harry-potter.toml").read_text("utf-8"))

WORKLOADS = {
    "names": Workload(Character, _OPENING["prompt"]),
    "restaurants": Workload(
        Restaurant,
        "Extract the details of the restaurant in this text. Use null for what it does not say.\n\n{{text}}",
    ),
    "banking": Workload(Query, "Classify the intent of this message from a bank's customer.\n\n{{text}}"),
}


def distinct(rows: list[dict[str, str]]) -> list[dict[str, str]]:
    """structgen would answer a repeated row only once."""
    return list({row["text"]: row for row in rows}.values())


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def parse(schema: type[BaseModel], text: str) -> dict[str, Any] | None:
    try:
        return schema.model_validate_json(text).model_dump(mode="json")
    except ValidationError:
        return None


def marks(row: dict[str, str], output: dict[str, Any] | None) -> dict[str, bool]:
    """Whether each field with a gold column is right. Every field of a row that is not valid is wrong."""
    gold = {column.removeprefix("gold_"): cell for column, cell in row.items() if column.startswith("gold_")}
    return {name: output is not None and _plain(output[name]) == _plain(cell or None) for name, cell in gold.items()}


def share_right(rows: list[dict[str, str]], outputs: list[dict[str, Any] | None]) -> float:
    right = [mark for row, output in zip(rows, outputs, strict=True) for mark in marks(row, output).values()]
    return sum(right) / len(right)


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{name[1] if name else platform.processor()}, Python {sys.version.split()[0]}"


def _plain(value: Any) -> str | None:
    """Case, outer spaces and a leading "The" do not count."""
    if value is None:
        return None
    return (value if isinstance(value, str) else json.dumps(value)).strip().casefold().removeprefix("the ")
