"""An e-mail: its headers, every inline part and each forwarded message, in order. Attachments are handed on."""

import email
import email.errors
import email.policy
import mimetypes
import re
from collections.abc import Iterator
from contextlib import suppress
from email.header import decode_header
from email.message import Message
from typing import Any

from structgen.documents.document import Attachment, Budget, Document, Unreadable, join
from structgen.documents.kinds import choose_reader
from structgen.documents.plain import decode

_HEADERS = ("From", "To", "Cc", "Date", "Subject")
_SIGNATURES = re.compile(r"application/(x-)?(pkcs7|pgp)-signature")


def read(data: bytes, budget: Budget) -> Document:
    message = _parse(data)
    if not message.keys():
        raise Unreadable("has no e-mail headers. Save the message again as .eml, or end the name in .txt.")
    parts = list(_message(message))
    document = join(part for part in parts if isinstance(part, Document))
    document.attachments = [part for part in parts if isinstance(part, Attachment)]
    return document


def attachments(data: bytes) -> list[Attachment]:
    return [part for part in _message(_parse(data)) if isinstance(part, Attachment)]


def _parse(data: bytes) -> Message:
    # The modern policy raises on some malformed headers, and knows fewer names of charsets.
    return email.message_from_bytes(data.removeprefix(b"\xef\xbb\xbf").lstrip(), policy=email.policy.compat32)


def _message(message: Message) -> Iterator[Document | Attachment]:
    values = {name.lower(): value for name, value in reversed(list(message.raw_items()))}
    yield Document("\n".join(f"{name}: {_header(values[name.lower()])}" for name in _HEADERS if name.lower() in values))
    yield from _content(message)


def _header(value: str) -> str:
    text = " ".join(decode(value.encode(errors="surrogateescape"), "utf-8").text.split())

    def decode_words(run: re.Match[str]) -> str:
        with suppress(email.errors.HeaderParseError):
            return "".join(
                decode(b"." + part + b".", (charset or "utf-8").partition("*")[0]).text[1:-1]
                for part, charset in decode_header(run[0])
            )
        return run[0]

    word = r"=\?[\w*.:-]+\?[bBqQ]\?[ ->@-~]*\?="
    return re.sub(f"{word}(?: ?{word})*", decode_words, text)


def _content(part: Any) -> Iterator[Document | Attachment]:
    kind = part.get_content_type()
    if kind == "multipart/encrypted" or kind.endswith("pkcs7-mime"):
        yield Document(notes=["The message is encrypted or sealed, so its body was not read. Save an open copy."])
    elif kind == "multipart/alternative" and part.is_multipart():
        yield from _best_alternative([list(_content(version)) for version in part.get_payload()])
    elif part.is_multipart():
        for inner in part.get_payload():
            if kind in ("message/rfc822", "message/global"):
                yield Document(f"Forwarded message: {_name(part)}".removesuffix(": "))
                yield from _message(_unwrapped(part, inner))
            elif kind.startswith("message/"):
                yield Document(decode(bytes(inner), "utf-8").text)
            else:
                yield from _content(inner)
    elif kind.startswith(("text/", "multipart/")) and _is_text(part):
        if _name(part):
            yield Document(f"Attachment: {_name(part)}")
        yield _text(part)
    elif not _SIGNATURES.fullmatch(kind):
        data = part.get_payload(decode=True) or b""
        if not _is_ornament(part, data):
            yield Attachment(_name(part) or f"unnamed{mimetypes.guess_extension(kind) or ''}", data)


def _unwrapped(part: Message, inner: Message) -> Message:
    """Some programs encode a forwarded message, which the standard forbids and the parser does not expect."""
    if part.get("Content-Transfer-Encoding", "").lower() != "base64" or inner.keys():
        return inner
    inner["Content-Transfer-Encoding"] = "base64"
    return _parse(inner.get_payload(decode=True))  # type: ignore[arg-type]


def _best_alternative(versions: list[list[Document | Attachment]]) -> Iterator[Document | Attachment]:
    """The richest version, which mail programs show, unless another says far more. The plain one is often a stub."""
    sizes = [sum(len(part.text) for part in version if isinstance(part, Document)) for version in versions]
    chosen = max((place for place, size in enumerate(sizes) if 4 * size >= max(sizes)), default=None)
    for place, version in enumerate(versions):
        yield from (part for part in version if place == chosen or isinstance(part, Attachment))


def _is_text(part: Any) -> bool:
    """Some programs call every attachment text."""
    return choose_reader(_name(part), part.get_payload(decode=True) or b"") in (None, "plain", "web")


def _text(part: Any) -> Document:
    data = part.get_payload(decode=True) or b""
    if part.get_content_subtype() != "html":
        document = decode(data, part.get_content_charset() or "utf-8")
        if str(part.get_param("format", "")).lower() == "flowed":
            space = "" if str(part.get_param("delsp", "")).lower() == "yes" else " "
            document.text = re.sub(r"(?<!^--) \n(?![>\n])", space, document.text, flags=re.MULTILINE)
        return document
    from structgen.documents.web import declared_charset, html_text

    document = decode(data, part.get_content_charset() or declared_charset(data) or "utf-8")
    document.text = html_text(document.text)
    return document


def _name(part: Message) -> str:
    if not any("name" in value.lower() for name, value in part.raw_items() if name.lower().startswith("content-")):
        return ""
    # The library would replace the bytes of a name that is written in plain UTF-8.
    headers = Message()
    for name, value in part.raw_items():
        if name.lower() in ("content-disposition", "content-type"):
            headers[name] = decode(value.encode(errors="surrogateescape"), "utf-8").text
    return _header(headers.get_filename(""))


def _is_ornament(part: Message, data: bytes) -> bool:
    """A small picture in the body, such as the logo of a signature."""
    if part.get_content_maintype() != "image" or part.get_content_disposition() == "attachment":
        return False
    from structgen.documents.images import is_small

    with suppress(OSError):
        return is_small(data)
    return False
