"""Characters whose meaning lies in their position or their font, as plain Unicode."""

import re

TICKED, UNTICKED = "☒", "☐"
UNKNOWN = "\ufffd"

_RAISED = str.maketrans("0123456789+-−–()n", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻⁽⁾ⁿ")
_LOWERED = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_EXPONENT = re.compile(r"[0-9+\-−–()n]+")
# Ordinals, marks and abbreviations, which mean the same on the line
_HARMLESS = re.compile(r"(?i)st|nd|rd|th|e|er|re|[eè]me|o|tm|[\W_ºª]*")

_ROMAN = {1000: "m", 900: "cm", 500: "d", 400: "cd", 100: "c", 90: "xc", 50: "l", 40: "xl", 10: "x", 9: "ix", 5: "v"}
_ROMAN |= {4: "iv", 1: "i"}

# From code 32 and from code 160. A space stands for a code with no character.
_SYMBOL_LOW = " !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼"
_SYMBOL_HIGH = "€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊⟨®©™∑⎛⎜⎝⎡⎢⎣⎧⎨⎩⎪ ⟩∫⌠⎮⌡⎞⎟⎠⎤⎥⎦⎫⎬⎭"

_FONTS = {
    "symbol": dict(enumerate(_SYMBOL_LOW, 32)) | dict(enumerate(_SYMBOL_HIGH, 160)),
    "wingdings": {
        **dict.fromkeys(b"\x6f\x70\x71\x72\xa8", UNTICKED),
        **dict.fromkeys(b"\x78\xfd", TICKED),
        **dict.fromkeys(b"\x6d\xa1\xa2", "○"),
        **dict.fromkeys(b"\x73\x74\x75\x76\x77\x9e\x9f\xa0\xa7\xd8", "•"),
        **dict(zip(b"\x20\xfe\xfc\xfb\x6c\x6e\xa4\xab\x28\x2a\x4a\x4b\x4c", " ☑✓✗●■◉★☎✉☺😐☹", strict=True)),
        **dict(zip(b"\xdf\xe0\xe1\xe2\xe7\xe8\xe9\xea\xef\xf0\xf3", "←→↑↓←→↑↓⇦⇨⇔", strict=True)),
    },
    "wingdings2": {
        **dict.fromkeys(b"\x2a\x30\x35\xa3", UNTICKED),
        **dict.fromkeys(b"\x51\x53\x54", TICKED),
        **dict(zip(b"\x20\x4f\x50\x52\x97\x98\x99\xa2", " ✗✓☑•●○■", strict=True)),
    },
    "wingdings3": {32: " "},
    "webdings": dict(zip(b"\x20\x61\x63\x72", " ✓☐✗", strict=True)),
}
# A PDF writes "ABCDEF+Wingdings-Regular" or "SymbolMT".
_FONT_NAME = re.compile(r"(?:[a-z]{6}\+)?(symbol|wingdings[23]?|webdings)(?:mt|-?regular)?")


def raise_text(text: str) -> str:
    """10 and a raised 3 must not become 103."""
    core = text.strip()
    if _EXPONENT.fullmatch(core):
        return text.translate(_RAISED)
    if _HARMLESS.fullmatch(core):
        return text
    return text.replace(core, f"^{core}" if len(core) == 1 else f"^({core})")


def lower_text(text: str) -> str:
    return text.translate(_LOWERED)


def symbol_font(name: str) -> str | None:
    """The font's key for `from_symbols`, if it draws symbols in the place of letters."""
    found = _FONT_NAME.fullmatch(name.lower().replace(" ", ""))
    return found[1] if found else None


def from_symbols(text: str, font: str) -> str:
    """Such a font's codes are written as they are, or from U+F000 on."""
    table = _FONTS[font]
    return "".join(
        table.get(ord(character) & 0xFF, UNKNOWN) if ord(character) >> 8 in (0, 0xF0) and character > " " else character
        for character in text
    )


def list_number(number: int, style: str) -> str:
    """`style` is how the list writes 1: "1", "a", "A", "i" or "I"."""
    if style in ("a", "A") and 0 < number < 1000:
        return chr(ord(style) + (number - 1) % 26) * ((number - 1) // 26 + 1)
    if style in ("i", "I") and 0 < number < 4000:
        roman = ""
        for value, letters in _ROMAN.items():
            roman += letters * (number // value)
            number %= value
        return roman if style == "i" else roman.upper()
    return str(number)
