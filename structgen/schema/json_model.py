"""A JSON Schema as a Pydantic model class, so that the rest of structgen has one kind of schema."""

import copy
import re
from typing import Any

from pydantic import BaseModel, RootModel, ValidationError, model_validator
from pydantic_core import InitErrorDetails, PydanticCustomError

from structgen.schema.enums import MODULE
from structgen.schema.json_decimals import as_texts
from structgen.schema.json_pasted import read_document
from structgen.schema.json_text import read_json


def read_json_schema(source: str | dict[str, Any] | bool) -> type[BaseModel]:
    document, given_name, notes = read_document(read_json(source))
    schema = document.original
    title = schema.get("title", "") if isinstance(schema, dict) else ""
    name = re.sub(r"\W", "", title or given_name)[:80] or "Row"
    has_decimals = "'format': 'decimal'" in repr(schema)

    def check(value: Any) -> Any:
        problems = [
            InitErrorDetails(type=PydanticCustomError("json_schema", "{why}", {"why": why}), loc=where, input=part)
            for where, why, part in document.problems(value)
        ]
        if problems:
            raise ValidationError.from_exception_data(name, problems)
        return as_texts(value, schema) if has_decimals else value

    def model_json_schema(cls: type, *args: Any, **kwargs: Any) -> dict[str, Any]:
        # Callers expect a dict; these two mean the same as `true` and `false`.
        return copy.deepcopy(schema) if isinstance(schema, dict) else {} if schema else {"not": {}}

    namespace = {
        "__module__": MODULE,
        "__structgen_json_schema__": schema,
        "__structgen_decimals__": has_decimals,
        "__structgen_notes__": notes,
        "_check": model_validator(mode="before")(staticmethod(check)),
        "model_json_schema": classmethod(model_json_schema),
    }
    metaclass: Any = type(RootModel)
    return metaclass(name, (RootModel[Any],), namespace, __pydantic_reset_parent_namespace__=False)
