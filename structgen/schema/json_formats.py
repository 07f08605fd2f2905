"""The string formats of JSON Schema.

jsonschema checks most of them only when an optional package happens to be installed, and passes them silently
otherwise. A row must be valid or not wherever it is checked, so those are spelt out here.
"""

import datetime
import re
import warnings
from collections.abc import Callable
from functools import partial

from jsonschema import Draft202012Validator, FormatChecker

from structgen.schema.json_patterns import matcher

_TIME = r"(?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](?:\.[0-9]+)?(?:[Zz]|[+-](?:[01][0-9]|2[0-3]):[0-5][0-9])"
_CLOCK = r"T(?:#H(?:#M)?(?:#S)?|#M(?:#S)?|#S)"
_DURATION = rf"P(?:#W|(?:#Y(?:#M)?(?:#D)?|#M(?:#D)?|#D)(?:{_CLOCK})?|{_CLOCK})".replace("#", r"[0-9]+(?:\.[0-9]+)?")
_POINTER = r"(?:/(?:[^~/]|~[01])*)*"
_WIDE = r"\x{a0}-\x{d7ff}\x{e000}-\x{10ffff}"
_VARIABLE = r"(?:[A-Za-z0-9_.]|%[0-9A-Fa-f]{2})+(?::[1-9][0-9]{0,3}|\*)?"


def _host(wide: str) -> str:
    label = rf"[A-Za-z0-9{wide}](?:[A-Za-z0-9{wide}-]{{0,61}}[A-Za-z0-9{wide}])?"
    return rf"{label}(?:\.{label})*"


def _email(wide: str) -> str:
    atom = rf"[A-Za-z0-9!#$%&'*+/=?^_`{{|}}~{wide}-]+"
    return rf'(?:{atom}(?:\.{atom})*|"(?:[^"\\\r\n]|\\.)*")@(?:{_host(wide)}|\[[A-Za-z0-9:.]+\])'


def _uri(wide: str, relative: bool) -> str:
    def run(more: str) -> str:
        return rf"(?:[A-Za-z0-9._~!$&'()*+,;={more}{wide}-]|%[0-9A-Fa-f]{{2}})*"

    authority = rf"//(?:{run(':')}@)?(?:\[[0-9A-Fa-f:.]+\]|{run('')})(?::[0-9]*)?(?:/{run(':@/')})?"
    start = rf"[A-Za-z][A-Za-z0-9+.-]*:(?:{authority}|{run(':@/')})"
    if relative:
        start += rf"|{authority}|{run('@')}(?:/{run(':@/')})?"
    return rf"(?:{start})(?:\?{run(':@/?')})?(?:#{run(':@/?')})?"


_SHAPES = {
    "time": _TIME,
    "duration": _DURATION,
    "email": _email(""),
    "idn-email": _email(_WIDE),
    "uri": _uri("", relative=False),
    "uri-reference": _uri("", relative=True),
    "iri": _uri(_WIDE, relative=False),
    "iri-reference": _uri(_WIDE, relative=True),
    "uri-template": rf"(?:[^\x00-\x20\"<>\\^`{{|}}]|\{{[+#./;?&]?{_VARIABLE}(?:,{_VARIABLE})*\}})*",
    "json-pointer": _POINTER,
    "relative-json-pointer": rf"(?:0|[1-9][0-9]*)(?:#|{_POINTER})",
}


def _fits(shape: str, text: str) -> bool:
    return matcher(f"^(?:{shape})$")(text)


def _date_time(text: str) -> bool:
    datetime.date.fromisoformat(text[:10])
    return _fits(rf"[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}[Tt]{_TIME}", text)


def _hostname(wide: str, text: str) -> bool:
    return len(text) <= 253 and _fits(_host(wide), text)


def _regex(text: str) -> bool:
    with warnings.catch_warnings(action="ignore"):
        return re.compile(text) is not None


def _on_strings(check: Callable[[str], bool], value: object) -> bool:
    return not isinstance(value, str) or check(value)


_CHECKS: dict[str, Callable[[str], bool]] = {
    **{name: partial(_fits, shape) for name, shape in _SHAPES.items()},
    "date-time": _date_time,
    "local-time": lambda text: datetime.time.fromisoformat(text) is not None,
    "local-date-time": lambda text: datetime.datetime.fromisoformat(text) is not None,
    "hostname": partial(_hostname, ""),
    "idn-hostname": partial(_hostname, _WIDE),
    "regex": _regex,
}
FORMATS = FormatChecker(())
FORMATS.checkers = {
    name: Draft202012Validator.FORMAT_CHECKER.checkers[name] for name in ("date", "ipv4", "ipv6", "uuid")
}
for _name, _check in _CHECKS.items():
    FORMATS.checks(_name, raises=(ValueError, OverflowError, re.error))(partial(_on_strings, _check))
