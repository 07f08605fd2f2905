"""Strings of a fixed form: UUIDs, email addresses, URLs and IP addresses."""

import re
from collections.abc import Sequence
from functools import cache
from string import ascii_letters, ascii_lowercase, digits
from typing import Literal

from structgen.compiler.digits import decimals
from structgen.compiler.matching import lengths
from structgen.compiler.part import Part
from structgen.compiler.tree import EMPTY, Node, alt, chars, counted, one_of, optional, repeat, seq, text, trie

_HEX = one_of(digits + "abcdefABCDEF")
_ALNUM = one_of(ascii_letters + digits)
_BYTE = decimals(0, 255)
_IPV4 = seq(_BYTE, repeat(seq(".", _BYTE), 3, 3))
# At most 62 characters, and never two hyphens in a row, which would make it a Punycode label.
_LABEL = seq(repeat(_ALNUM, 1, 30), repeat(seq("-", repeat(_ALNUM, 1, 15)), 0, 2))
_RESERVED = ("arpa", "invalid", "local", "localhost", "onion", "test")
_URL_CHARACTERS = ascii_letters + digits + "-._~!$&'()*+,;=:@/?"
_URL_LENGTH = 2_083


def uuid_string(version: int | None = None) -> Part:
    def run(count: int) -> Node:
        return repeat(_HEX, count, count)

    middle = seq(run(4), "-", run(4)) if version is None else seq(str(version), run(3), "-", one_of("89abAB"), run(3))
    return Part(seq('"', run(8), "-", run(4), "-", middle, "-", run(12), '"'))


@cache
def email_string(named: bool = False) -> Part:
    """ASCII addresses, in pieces whose caps add up to less than the 254 characters that one may have."""
    character = one_of(ascii_letters + digits + "_%+'-")
    local = seq(repeat(character, 1, 32), repeat(seq(".", repeat(character, 1, 16)), 0, 3))
    short = optional(repeat(_ALNUM, 1, 12), ".")
    address = seq(local, "@", short, repeat(seq(_LABEL, "."), 1, 2), short, _top_level(""))
    if named:
        word = repeat(one_of(ascii_letters), 1, 30)
        address = alt(address, seq(word, repeat(seq(" ", word), 0, 4), " <", address, ">"))
    full = re.compile(r"^[^.@]{32}|\.[^.@]{16}[^@]*@|@.*(?:\w{30}|-\w{15})|\.\w{16}$")
    return Part(seq('"', address, '"')).capped(
        "the length of one piece of an email address",
        lambda value: isinstance(value, str) and "@" in value[:200] and full.search(value[:300]) is not None,
    )


def url_string(schemes: Sequence[str] | None = None, max_length: int | None = None, strict: bool = False) -> Part:
    """With `strict`, only what RFC 3986 allows. Otherwise the path may hold any script."""
    lower = one_of(ascii_lowercase)
    scheme = (
        alt(*schemes)
        if schemes
        else alt("http", "https", seq(one_of("abcdeghijklmnopqrstuvwxyz"), repeat(lower, 1, 11)), "ftp")
    )
    # A last label that starts with a digit would be read as part of an IPv4 address.
    name = seq(repeat(seq(_LABEL, "."), 0, 5), one_of(ascii_letters), optional(optional("-"), _LABEL))
    host = seq(alt(name, _IPV4), optional(":", decimals(0, 65_535)))
    user = repeat(one_of(ascii_letters + digits + "._-"), 1, 32)
    web = not schemes or {"http", "https", "file"} & set(schemes)
    start = seq(scheme, "://", EMPTY if web or strict else optional(user, optional(":", user), "@"), host)
    if schemes and "file" in schemes:
        start = seq(scheme, "://", name) if len(schemes) > 1 else seq("file://", optional(name))
    room = min(max_length or _URL_LENGTH, _URL_LENGTH) - int(lengths(start)[start][1]) - 2
    rules = [f"max_length={max_length}"] if room < 100 else []
    room = (max_length or 0) if rules else room
    if strict:
        unit = alt(one_of(_URL_CHARACTERS), seq("%", _HEX, _HEX))
        rest = seq(optional(one_of("/?"), repeat(unit, 0, room // 4)), optional("#", repeat(unit, 0, room // 13)), '"')
    else:
        unit = chars([*((ord(c), ord(c)) for c in _URL_CHARACTERS + "%#[]"), (0xA1, 0x1FFF), (0x3001, 0xD7FF)])
        # Pydantic measures a URL after percent-encoding, which turns one character into as many as nine.
        runs = [(one_of(_URL_CHARACTERS.replace("'", "") + "%#[]"), room), (unit, room // 9)]
        rest = alt('"', seq(one_of("/?#"), alt(*(counted(unit, 0, most, text('"')) for unit, most in runs))))

    def reached(value: object) -> bool:
        if not (isinstance(value, str) and "://" in value[:30]):
            return False
        return len(value) >= room // (4 if strict else 1 if value.isascii() and "'" not in value else 9)

    part = Part(seq('"', start, rest)).checked(*rules)
    return part.capped("a URL's length", reached)


def ip_string(version: int | None = None, kind: Literal["address", "interface", "network"] = "address") -> Part:
    """With no version, both IPv4 and IPv6."""
    options = []
    if version != 6:
        options.append(_ipv4_network() if kind == "network" else _with_prefix(_IPV4, kind, 32))
    if version != 4:
        options.append(_with_prefix(_ipv6(), kind, 128))
    part = Part(seq('"', alt(*options), '"'))
    return part.checked("an IPv6 network has no host bits set") if kind == "network" and version != 4 else part


def _with_prefix(address: Node, kind: str, bits: int) -> Node:
    return address if kind == "address" else seq(address, optional("/", decimals(0, bits)))


def _ipv4_network() -> Node:
    options = [_IPV4, seq("0.0.0.0/0")]
    for whole in range(4):
        ends = (
            seq(trie(map(str, range(0, 256, 256 >> bits))), ".0" * (3 - whole), f"/{8 * whole + bits}")
            for bits in range(1, 9)
        )
        options.append(seq(repeat(seq(_BYTE, "."), whole, whole), alt(*ends)))
    return alt(*options)


def _ipv6() -> Node:
    group = repeat(_HEX, 1, 4)

    def groups(least: int, most: int) -> Node:
        return repeat(seq(group, repeat(seq(":", group), max(least - 1, 0), most - 1)), min(least, 1), min(most, 1))

    shortened = (seq(groups(count, count), "::", groups(0, 7 - count)) for count in range(8))
    return alt(groups(8, 8), *shortened, seq("::ffff:", _IPV4))


def _top_level(start: str) -> Node:
    """The rest of a top-level domain of 2 to 16 letters that is not reserved."""
    taken = sorted({name[len(start)] for name in _RESERVED if name.startswith(start) and name != start})
    free = one_of("".join(letter for letter in ascii_lowercase if letter not in taken))
    rest = repeat(one_of(ascii_lowercase), int(not start), 15 - len(start))
    node = alt(seq(free, rest), *(seq(letter, _top_level(start + letter)) for letter in taken))
    return optional(node) if len(start) > 1 and start not in _RESERVED else node
