"""The words and signs around dates and numbers, from the Unicode locale data that Babel holds."""

import unicodedata
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from babel import Locale

# Where two languages give one word different meanings, the earlier one counts.
_LOCALES = """en_US en_GB en_IN de_DE de_AT fr_FR es_ES pt_BR it_IT nl_NL sv_SE da_DK nb_NO fi_FI is_IS pl_PL cs_CZ
sk_SK sl_SI hr_HR sr_Cyrl_RS sr_Latn_RS hu_HU ro_RO bg_BG ru_RU uk_UA el_GR tr_TR et_EE lv_LV lt_LT ca_ES id_ID ms_MY
vi_VN fil_PH sw_KE ar_EG he_IL fa_IR hi_IN bn_BD th_TH ur_PK zh_Hans_CN ja_JP ko_KR"""


def word_key(word: str) -> str:
    """What is compared: case, dots and accents do not count, since scans and typists drop them."""
    letters = unicodedata.normalize("NFD", word.casefold())
    return "".join(c for c in letters if not (unicodedata.combining(c) or c.isspace() or c in ".׳॰"))


def month(word: str, dotted_day: bool, english: bool = False) -> int | None:
    """`listopada` is November in Polish and October in Croatian, which puts a dot after the day."""
    meanings = [one for one in _months().get(word_key(word), ()) if one[0] == "en" or not english]
    likely = [number for _, dotted, number in meanings if dotted == dotted_day]
    return likely[0] if likely else meanings[0][2] if meanings else None


@cache
def day_periods() -> dict[str, bool]:
    """Whether each word for a half of the day means the afternoon."""
    halves = {
        word_key(locale.day_periods["format"]["abbreviated"][half]): half == "pm"
        for locale in _locales()
        for half in ("am", "pm")
    }
    # Hungarian's `de` and `du` or Swedish's `em` are everyday words in other languages.
    return {word: late for word, late in halves.items() if word in ("am", "pm") or not word.isascii()}


@cache
def magnitudes() -> dict[str, int]:
    """Words such as `million`, `Mio.` and `万`, each with its power of ten."""
    powers = {"mio": 6, "mrd": 9}  # The other short forms are also units or words: m, mil, bill.
    for locale in _locales():
        for by_size in locale.compact_decimal_formats["long"].values():
            for size, form in by_size.items():
                word, power = word_key(form.suffix[0]), len(size) - form.pattern.count("0")
                if (len(word) > 3 or word >= "\u4e00") and power <= 12:
                    powers.setdefault(word, power)
    return powers


@cache
def currencies() -> dict[str, bool]:
    """Each currency's code and signs, and whether those who use it write a decimal comma."""
    from babel.numbers import get_territory_currencies

    signs: dict[str, bool] = {}
    for locale in _locales():
        for code in get_territory_currencies(locale.territory or ""):
            for sign in (code, locale.currency_symbols.get(code, code)):
                signs.setdefault(sign.strip(".\u200f"), locale.number_symbols["latn"]["decimal"] == ",")
    english = _locales()[0].currency_symbols
    # Some codes are also words that receipts print in capitals.
    others = {*english, *english.values(), "US$", "S$", "Rs"} - {"ALL", "TOP", "CUP", "PEN", "GEL", "TRY"}
    return {sign: comma for sign, comma in (dict.fromkeys(others, False) | signs).items() if sign.isprintable()}


@cache
def currency_names() -> frozenset[str]:
    """The last word of each English name, such as `dollars`."""
    from babel.numbers import get_currency_name

    english = _locales()[0]
    names = (get_currency_name(str(code), count, english) for code in english.currency_symbols for count in (1, 2))
    return frozenset(word_key(name.split()[-1]) for name in names)


@cache
def _months() -> dict[str, list[tuple[str, bool, int]]]:
    """For each name: the language, whether it puts a dot after the day, and the month."""
    meanings: dict[str, list[tuple[str, bool, int]]] = {}
    for locale in _locales():
        dotted = "d." in locale.date_formats["long"].pattern
        for context in ("format", "stand-alone"):
            for width in ("wide", "abbreviated"):
                for number, name in locale.months[context][width].items():
                    meanings.setdefault(word_key(name), []).append((locale.language, dotted, number))
    return meanings


@cache
def _locales() -> "list[Locale]":
    from babel import Locale

    return [Locale.parse(name) for name in _LOCALES.split()]
