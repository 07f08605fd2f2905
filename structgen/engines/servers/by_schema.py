"""What the servers share that take a JSON Schema and no regex."""

import json
import re
from abc import abstractmethod
from contextlib import suppress
from functools import lru_cache
from typing import Any

from structgen.engines.base import Answer, Request
from structgen.engines.servers.client import PROBE, Json
from structgen.engines.servers.dialect import HELLO, Dialect
from structgen.engines.servers.http import Http
from structgen.engines.servers.portable_schema import PortableSchema
from structgen.errors import RowError
from structgen.sampling import Sampling

# Keywords that only some servers enforce, each with a field that no model fills rightly by chance, and its test.
_TRIALS: dict[str, tuple[Json, str]] = {
    "minimum maximum exclusiveMinimum exclusiveMaximum": (
        {"type": "integer", "minimum": 7391, "maximum": 7392},
        "739[12]",
    ),
    "minItems maxItems": (
        {"type": "array", "items": {"type": "integer", "enum": [0]}, "minItems": 7, "maxItems": 7},
        r"\[0(, 0){6}\]",
    ),
    "minLength maxLength": ({"type": "string", "minLength": 1, "maxLength": 1}, r'"(.|\\.|\\u....)"'),
    "format": ({"type": "string", "format": "date"}, r'"\d{4}-\d\d-\d\d"'),
}


class BySchema(Dialect):
    def __init__(self, http: Http, model: str) -> None:
        super().__init__(http, model)
        self._enforced: set[str] = set()
        self._portable = lru_cache(maxsize=16)(lambda document: PortableSchema(document(), self._enforced))

    @abstractmethod
    async def complete(self, request: Request, schema: PortableSchema | None) -> Answer: ...

    async def ask(self, request: Request) -> Answer:
        return await self.complete(request, self.schema_of(request))

    def schema_of(self, request: Request) -> PortableSchema | None:
        document = request.grammar and request.grammar.schema
        return self._portable(document) if document else None

    async def probe(self) -> None:
        text, row = await self._fill({"word": {"type": "string", "enum": [PROBE]}})
        if row != {"word": PROBE}:
            raise self.not_enforced(text)
        with suppress(RowError):  # A server may refuse the keywords that it lacks.
            _, row = await self._fill({f"f{place}": field for place, (field, _) in enumerate(_TRIALS.values())})
            for place, (keywords, (_, fits)) in enumerate(_TRIALS.items()):
                if re.fullmatch(fits, json.dumps(row.get(f"f{place}"), ensure_ascii=False)):
                    self._enforced.update(keywords.split())

    def refusal(self, request: Request) -> str | None:
        if request.grammar and not request.grammar.schema:
            return f"{self.title} takes no regex. Use a schema instead, or a server that does, such as llama-server."
        return None

    def notes(self, request: Request) -> list[str]:
        if not (request.grammar and (schema := self.schema_of(request))):
            return []
        rules = [f'"{field}": {", ".join(keywords)}' for field, keywords in schema.left_out.items()]
        rules += [f'"{field}": that it is a quote' for field in request.grammar.quotes]
        if not rules:
            return []
        return [
            f"{self.title} cannot enforce these rules, so they are checked afterwards and a row that breaks one "
            f"is invalid. {'; '.join(rules)}."
        ]

    async def _fill(self, fields: Json) -> tuple[str, Any]:
        """The answer to a schema of these fields, and the object in it, which is empty if there is none."""
        schema = PortableSchema({"type": "object", "properties": fields}, " ".join(_TRIALS).split())
        # The budget leaves room for a model that reasons first.
        text = (await self.complete(Request(HELLO, Sampling(max_new_tokens=512), logprobs=False), schema)).text
        with suppress(ValueError):
            if isinstance(row := json.loads(text), dict):
                return text, row
        return text, {}
