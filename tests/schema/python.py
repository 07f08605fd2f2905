"""What Python itself makes of a schema text: the reference for the reader. Only for text that the tests wrote."""

import sys
import types
import warnings

from pydantic import BaseModel

PRELUDE = """
import datetime as dt, decimal, enum, typing, pydantic
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum, Flag, IntEnum, StrEnum, auto, unique
from typing import *
from uuid import UUID
from annotated_types import Ge, Len
from pydantic import BaseModel, ConfigDict, Field, RootModel, StringConstraints, PositiveInt, conint, conlist, constr
from pydantic import Strict
from pydantic.alias_generators import to_camel
from typing_extensions import TypedDict, TypeAliasType
"""


def run_in_python(source):
    module = sys.modules["reference"] = types.ModuleType("reference")
    for clear in sys.modules["typing"]._cleanups:
        clear()
    try:
        with warnings.catch_warnings(action="ignore"):
            exec(source, vars(module))
            models = [v for v in vars(module).values() if isinstance(v, type) and issubclass(v, BaseModel)]
            models = [model for model in models if model.__module__ == "reference"]
            for model in models:
                model.model_rebuild()
        return models[-1]
    finally:
        del sys.modules["reference"]


def describe(model):
    """What a model shows of itself. The JSON Schema is compared as text, so that order counts."""
    with warnings.catch_warnings(action="ignore"):
        schema = repr(model.model_json_schema())
    fields = [
        (name, field.is_required(), repr(field.default), field.alias) for name, field in model.model_fields.items()
    ]
    return model.__name__, schema, fields, dict(model.model_config)
