"""The ' that keeps a spreadsheet from running a CSV cell as a formula.

Where the separator is `;` or a tab, a spreadsheet pays no heed to our quotes, and starts a new cell after each of those
and after each line break. So a formula is guarded there too.
"""

import re

_NEGATIVE = r"-(?:[0-9]++(?:[.,][0-9]++)*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?"
_BULLET = r"[-+] [^\W\d][^=(|!;\t\r\n]*+"  # can call nothing and link to nothing
_BREAK = r"[;\t\r\n]"
# Text that already starts with ' gets one more, so that taking one off always gives the text back.
_AT_START = rf"""(?!{_NEGATIVE}\Z)'*+(?:[\t\r]|[\s"]*+[-=+@])"""
_INSIDE = rf"""(?! *+(?:{_NEGATIVE}|{_BULLET})(?:{_BREAK}|\Z))'*+(?:"|[^\S\t\r\n])*+[-=+@]"""

_SIGN = re.compile(r"[-=+@\t\r]")
_STARTS = re.compile(_AT_START)
_UNGUARDED = re.compile(rf"(?<={_BREAK})(?={_INSIDE})")
_GUARDED = re.compile(rf"(?<={_BREAK})'(?={_INSIDE})")


def guard(text: str) -> str:
    if not _SIGN.search(text):
        return text
    text = _UNGUARDED.sub("'", text)
    return "'" + text if _STARTS.match(text) else text


def unguard(text: str) -> str:
    if "'" not in text:
        return text
    return _GUARDED.sub("", text[1:] if text[0] == "'" and _STARTS.match(text, 1) else text)
