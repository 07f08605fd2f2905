"""Triton's adapter: one validated JSON text for each name, made by the job in ../recipe.toml."""

import json
import re
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as triton

import structgen
from structgen import StructgenError

Row = Record = dict[str, Any]
# {{column}}, but not JSON such as {{"a": 1}}
_PLACEHOLDER = re.compile(r'\{\{(?!\s*"[^"{}]*"\s*:)([^{}\n]+)\}\}')


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        self._url = json.loads(args["model_config"])["parameters"]["SGLANG_URL"]["string_value"]
        self._recipe = recipe = structgen.load_recipe(Path(args["model_repository"]) / "recipe.toml")
        if recipe.samples != 1 or recipe.count:
            raise StructgenError("Each name gets one answer. In recipe.toml, set samples = 1 and no count.")
        self._check([])
        self._columns = sorted(set(map(_key, _PLACEHOLDER.findall(recipe.prompt))))
        self._engine: Any = None

    def execute(self, requests: list[Any]) -> list[Any]:
        responses: list[Any] = [None] * len(requests)
        batch: dict[int, list[Row]] = {}
        for place, request in enumerate(requests):
            try:
                batch[place] = self._read(_names(request))
            except StructgenError as error:
                responses[place] = _failure(error, triton.TritonError.INVALID_ARG)
        try:
            records = iter(self._generate([row for rows in batch.values() for row in rows]))
        except StructgenError as error:
            return [response or _failure(error, triton.TritonError.UNAVAILABLE) for response in responses]
        for place, rows in batch.items():
            responses[place] = self._respond(list(islice(records, len(rows))), _names(requests[place]).shape)
        return responses

    def finalize(self) -> None:
        if self._engine:
            self._engine.close()

    def _read(self, names: np.ndarray) -> list[Row]:
        rows = [self._row(index, name) for index, name in enumerate(names.flat)]
        self._check(rows)
        return rows

    def _check(self, rows: list[Row]) -> None:
        """`stream` refuses bad input at once, and opens no engine until it is read."""
        structgen.stream(rows, self._recipe).close()

    def _row(self, index: int, name: bytes) -> Row:
        try:
            text = name.decode()
        except UnicodeDecodeError:
            raise StructgenError(f"INPUT_TEXT at index {index} is not UTF-8. Encode it as UTF-8.") from None
        if not text.strip():
            raise StructgenError(f"INPUT_TEXT at index {index} is empty. Give a name, or leave it out.")
        if len(self._columns) <= 1:
            return {next(iter(self._columns), "name"): text}
        try:
            cells = {_key(key): value for key, value in json.loads(text).items()}
            return {column: cells[column] for column in self._columns}
        except (ValueError, RecursionError, AttributeError, KeyError):
            raise StructgenError(
                f"INPUT_TEXT at index {index} must be a JSON object with the keys {', '.join(self._columns)}, "
                "since the recipe's prompt uses them all."
            ) from None

    def _generate(self, rows: list[Row]) -> list[Record]:
        if not rows:
            return []
        # Connected on demand, so that SGLang may start after Triton and may be restarted.
        if self._engine is None or self._engine.failure:
            self.finalize()
            self._engine = structgen.open_engine(self._url)
        return list(structgen.stream(rows, self._recipe, engine=self._engine))

    def _respond(self, records: list[Record], shape: tuple[int, ...]) -> Any:
        for index, record in enumerate(records):
            if record["status"] != "valid":
                why = f"INPUT_TEXT at index {index} has no valid answer ({record['status']}): {record['error']}"
                return _failure(why, triton.TritonError.INVALID_ARG)
        outputs = [record["output"] for record in records]
        texts = [json.dumps(output, ensure_ascii=False) if self._recipe.schema else output for output in outputs]
        tensor = np.array([text.encode() for text in texts], dtype=object).reshape(shape)
        return triton.InferenceResponse(output_tensors=[triton.Tensor("OUTPUT_TEXT", tensor)])


def _key(column: str) -> str:
    return " ".join(column.split()).casefold()


def _names(request: Any) -> np.ndarray:
    return triton.get_input_tensor_by_name(request, "INPUT_TEXT").as_numpy()


def _failure(why: object, code: Any) -> Any:
    return triton.InferenceResponse(output_tensors=[], error=triton.TritonError(str(why), code))
