"""What the model is told about the schema."""

import json

from pydantic import BaseModel

from structgen.fields import json_schema


def system_message(model: type[BaseModel]) -> str:
    schema = json.dumps(json_schema(model), ensure_ascii=False)
    return f"Answer with one JSON value that follows this JSON Schema:\n{schema}"
