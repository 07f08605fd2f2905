"""Which reader a file goes to."""

import posixpath

# By file ending, the module that reads it. Each is imported when first needed, since a worker should start quickly.
READERS = {
    "pdf": "pdf",
    **dict.fromkeys(["png", "jpg", "jpeg", "tif", "tiff", "webp", "gif", "bmp"], "images"),
    **dict.fromkeys(["docx", "docm", "doc", "pptx", "ppt", "odt", "odp", "rtf"], "office"),
    **dict.fromkeys(["html", "htm"], "web"),
    "eml": "mail",
    **dict.fromkeys(["md", "markdown", "txt"], "plain"),
}
# Documents that no fitting library reads. They get a row all the same, which says what to do.
REFUSED = {
    "msg": "is an Outlook message, which cannot be read. Save it from Outlook as .eml or PDF, "
    "or convert a folder of them with msgconvert.",
    **dict.fromkeys(["heic", "heif"], "is a HEIC photo, which cannot be read. Export it as JPEG."),
    **dict.fromkeys(["pages", "xps", "oxps", "wpd"], "is in a format that cannot be read. Export it as PDF."),
}
# A table is no document by itself, but it is read as part of the e-mail that it is attached to.
ATTACHED = {
    **dict.fromkeys(["xlsx", "xlsm", "xls", "ods"], "office"),
    **dict.fromkeys(["csv", "tsv", "json", "xml", "ics", "vcf", "log"], "plain"),
}
_SIGNATURES = {
    b"%PDF-": "pdf",
    **dict.fromkeys([b"\x89PNG", b"\xff\xd8\xff", b"II*\0", b"MM\0*"], "images"),
    b"{\\rtf": "office",
}


def ending(name: str) -> str:
    return posixpath.splitext(name)[1].lower().removeprefix(".")


def choose_reader(name: str, data: bytes) -> str | None:
    """Scanners, portals and mail programs give wrong endings, so a file's first bytes count for more."""
    for signature in _SIGNATURES:
        if data.startswith(signature):
            return _SIGNATURES[signature]
    reader = READERS.get(ending(name)) or ATTACHED.get(ending(name))
    if not reader and ending(name) in ("", "bin") and data.startswith((b"PK", b"\xd0\xcf")):
        return "office"
    if reader == "office" and not data.startswith((b"PK", b"\xd0\xcf")) and b"<html" in data[:2048].lower():
        return "web"
    return reader
