"""Everything that schema text can name. Nothing outside these tables is reachable from it."""

import builtins
import collections
import collections.abc
import datetime
import decimal
import difflib
import enum
import inspect
import ipaddress
import math
import textwrap
import typing
import uuid
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import annotated_types
import pydantic
import pydantic.alias_generators
import typing_extensions

from structgen.schema.limits import Refusal
from structgen.schema.quote import Quote

FROM_PYTHON = "define the class in Python and pass it to structgen.generate()"


@dataclass(frozen=True)
class Module:
    name: str


@dataclass(frozen=True)
class Unavailable:
    """A name that may be imported, as pasted code often does, but not used."""

    name: str
    module: str | None = None  # if the whole module is one that schema text cannot import


def _take(module: ModuleType, names: str) -> dict[str, Any]:
    return {name: getattr(module, name) for name in names.split()}


BUILTINS = _take(builtins, "str int float bool bytes list tuple set frozenset dict object")
_TYPING = _take(
    typing,
    """Annotated Any ClassVar DefaultDict Deque Dict Final FrozenSet List Literal Mapping MutableMapping MutableSequence
    MutableSet AbstractSet NewType NotRequired Optional OrderedDict Counter Required Self Sequence Set Text Tuple
    TypeAlias Union""",
) | _take(typing_extensions, "TypedDict TypeAliasType")  # Pydantic refuses typing.TypedDict before Python 3.12
_PYDANTIC_TYPES = _take(
    pydantic,
    """BaseModel RootModel PositiveInt NegativeInt NonNegativeInt NonPositiveInt PositiveFloat NegativeFloat
    NonNegativeFloat NonPositiveFloat FiniteFloat StrictBool StrictInt StrictFloat StrictStr StrictBytes EmailStr
    NameEmail AnyUrl AnyHttpUrl HttpUrl FileUrl FtpUrl WebsocketUrl AnyWebsocketUrl IPvAnyAddress IPvAnyInterface
    IPvAnyNetwork UUID1 UUID3 UUID4 UUID5 UUID6 UUID7 UUID8 PastDate FutureDate PastDatetime FutureDatetime
    AwareDatetime NaiveDatetime SecretStr JsonValue ByteSize Base64Str Base64Bytes""",
)
_PYDANTIC_CALLS = _take(
    pydantic,
    """Field PrivateAttr ConfigDict StringConstraints UrlConstraints Strict AllowInfNan Discriminator Tag AliasPath
    AliasChoices AliasGenerator conint confloat condecimal constr conbytes condate conlist conset confrozenset""",
)
_BOUNDS = _take(annotated_types, "Gt Ge Lt Le Interval MultipleOf MinLen MaxLen Len")
_IP = _take(ipaddress, "IPv4Address IPv6Address IPv4Network IPv6Network IPv4Interface IPv6Interface")
_ALIASES = _take(pydantic.alias_generators, "to_camel to_pascal to_snake")
_PYDANTIC = _PYDANTIC_TYPES | _PYDANTIC_CALLS
_SUBMODULES = {part: Module(f"pydantic.{part}") for part in ("alias_generators", "networks", "types", "v1", "Extra")}

# Where two modules share a name, text with no imports gets the later one.
MODULES: dict[str, dict[str, Any]] = {
    "__future__": {"annotations": Unavailable("annotations")},
    "collections": _take(collections, "deque defaultdict OrderedDict Counter") | {"abc": Module("collections.abc")},
    "collections.abc": _take(collections.abc, "Mapping MutableMapping MutableSequence MutableSet Sequence Set"),
    "typing": _TYPING,
    "typing_extensions": _TYPING,
    "annotated_types": _BOUNDS,
    "datetime": _take(datetime, "date datetime time timedelta timezone UTC"),
    "dataclasses": {},  # its decorator is read from the text alone
    "pydantic.dataclasses": {},
    "decimal": {"Decimal": decimal.Decimal},
    "enum": _take(enum, "Enum IntEnum StrEnum Flag IntFlag auto unique"),
    "ipaddress": _IP,
    "math": _take(math, "pi tau inf"),
    "uuid": _take(uuid, "UUID uuid4"),
    "pydantic.alias_generators": _ALIASES,
    **{f"pydantic.{part}": _PYDANTIC for part in ("config", "fields", "main", "networks", "root_model", "types")},
    "pydantic": _PYDANTIC | _SUBMODULES,
    "structgen": {"Quote": Quote},
    "structgen.quote": {"Quote": Quote},
}
# The few names that a model takes from other modules. They always need their import.
LIBRARIES: dict[str, dict[str, Any]] = {
    **dict.fromkeys(("pydantic.v1", "langchain.pydantic_v1", "langchain_core.pydantic_v1"), MODULES["pydantic"]),
    "pydantic.Extra": {name: name for name in ("allow", "forbid", "ignore")},
    "openai": {"BaseModel": pydantic.BaseModel},
    "instructor": {"OpenAISchema": pydantic.BaseModel},
    "sqlmodel": {"SQLModel": pydantic.BaseModel, "Field": pydantic.Field},
    "textwrap": {"dedent": textwrap.dedent},
    "inspect": {"cleandoc": inspect.cleandoc},
}
WITHOUT_IMPORT: dict[str, Any] = (
    {name: Module(name) for name in MODULES if name.isidentifier()}
    | {name: value for members in MODULES.values() for name, value in members.items() if not isinstance(value, Module)}
    | BUILTINS
)

# These build a value from plain arguments and do nothing else.
CALLS = (
    *_PYDANTIC_CALLS.values(),
    *_BOUNDS.values(),
    *_IP.values(),
    *(datetime.date, datetime.datetime, datetime.time, datetime.timedelta, datetime.timezone),
    *(decimal.Decimal, uuid.UUID, enum.auto, Quote, int, float, list, tuple, set, frozenset, dict),
    *(textwrap.dedent, inspect.cleandoc),
)
ATTRIBUTES: dict[type, dict[str, Any]] = {
    kind: {name: getattr(kind, name) for name in names.split()}
    for kind, names in {
        datetime.date: "min max today",
        datetime.datetime: "min max now utcnow today",
        datetime.time: "min max",
        datetime.timezone: "utc",
        str: "lower upper title",
    }.items()
}
ALIAS_GENERATORS = (*_ALIASES.values(), *ATTRIBUTES[str].values())

_FILE_TYPES = {"ImportString", "FilePath", "DirectoryPath", "NewPath", "SocketPath", "PyObject", "Path"}
_VALIDATORS = ("validator", "Validator", "serializer", "Serializer", "computed_field", "Predicate")


def members(module: str) -> dict[str, Any]:
    return MODULES.get(module) or LIBRARIES.get(module, {})


def member(module: str, name: str) -> Any:
    return members(module).get(name, Unavailable(name, None if module in MODULES else module))


def unavailable(imported: Unavailable) -> Refusal:
    name, module = imported.name, imported.module
    if module is None or name in _FILE_TYPES or name.endswith(_VALIDATORS):
        return unknown(name, imported=True)
    return Refusal(f"{name} comes from {module}, which schema text cannot import. Write it out, or {FROM_PYTHON}.")


def unknown(name: str, defined: typing.Iterable[str] = (), imported: bool = False) -> Refusal:
    """Why a name cannot be used."""
    if name in _FILE_TYPES:
        return Refusal(f"{name} imports code or touches files when it is validated. Use str, or {FROM_PYTHON}.")
    if name.endswith(_VALIDATORS):
        return Refusal(f"{name} runs code, and schema text is never run. Remove it, or {FROM_PYTHON}.")
    close = difflib.get_close_matches(name[:80], [*list(defined)[:500], *WITHOUT_IMPORT], n=1, cutoff=0.75)
    hint = f" Did you mean {close[0]}?" if close and close[0] != name else ""
    if imported:
        return Refusal(f"{name} is not available in schema text.{hint} Use another type, or {FROM_PYTHON}.")
    return Refusal(f"{name} is not defined.{hint} Define it in the schema, or {FROM_PYTHON}.")
