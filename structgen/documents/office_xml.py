"""Writing into an Office file's XML, as text, what anydoc would drop: positions, symbols, fields, headers, comments."""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from typing import Any

from lxml import etree

from structgen.documents import marks
from structgen.documents.characters import TICKED, UNKNOWN, UNTICKED, symbol_font
from structgen.documents.document import LOCKED, Budget, Unreadable

_PARSER = etree.XMLParser(resolve_entities=False, no_network=True, huge_tree=True, remove_comments=True)
_WORD_HINT = re.compile(rb'vertAlign|rStyle|:sym |ffData|erReference|commentReference|noBreakHyphen|dings|"Symbol"')
_WORD_POSITIONS = {"superscript": marks.RAISED, "subscript": marks.LOWERED}
_SLIDE = re.compile(r"ppt/(slides|notesSlides)/[^/]+\.xml")
_OFF = ("0", "false", "off")


class _Package:
    """The parts that were asked for are parsed, and written back with their changes."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        self.names = set(archive.namelist())
        self.changed: dict[str, Any] = {}

    def parse(self, name: str) -> Any:
        return etree.fromstring(self.archive.read(name), _PARSER)

    def edit(self, name: str) -> Any:
        self.changed[name] = self.parse(name)
        return self.changed[name]

    def related(self, name: str, role: str) -> dict[str, str]:
        """By id, the parts that the part `name` uses in that role."""
        folder, file = posixpath.split(name)
        index = posixpath.join(folder, "_rels", f"{file}.rels")
        links = self.parse(index) if index in self.names else []
        targets = {
            link.get("Id"): posixpath.normpath(posixpath.join(folder, link.get("Target", ""))).lstrip("/")
            for link in links
            if re.search(f"/({role})$", link.get("Type", ""))
        }
        return {key: target for key, target in targets.items() if target in self.names}

    def save(self) -> bytes:
        saved = io.BytesIO()
        with zipfile.ZipFile(saved, "w") as copy:
            for name in self.names:
                root = self.changed.get(name)
                copy.writestr(name, self.archive.read(name) if root is None else etree.tostring(root, encoding="utf-8"))
        return saved.getvalue()


def prepare_package(data: bytes, budget: Budget) -> bytes:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        # zipfile never unpacks more than a member declares, so the declared sizes can be trusted.
        budget.spend_unpacked(sum(member.file_size for member in archive.infolist()))
        package = _Package(archive)
        if "content.xml" in package.names:
            _prepare_open_document(package)
        for main in package.related("", "officeDocument").values():
            if main.startswith("ppt/"):
                _prepare_slides(package)
            elif not main.startswith("xl/"):
                _prepare_word(package, main)
        return package.save() if package.changed else data


def _get(element: Any, name: str, default: str = "") -> str:
    """An attribute in whichever namespace, since strict and transitional files differ in that."""
    found = element.attrib.items() if element is not None else ()
    return next((value for key, value in found if key.rpartition("}")[2] == name), default)


def _like(model: Any, name: str, text: str | None = None) -> Any:
    """A new element in the namespace of `model`."""
    element = etree.Element(etree.QName(etree.QName(model).namespace, name))
    if text is not None:
        element.text = text
        element.set("{http://www.w3.org/XML/1998/namespace}space", "preserve")
    return element


def _words(element: Any) -> str:
    return " ".join("".join(element.itertext()).split())


def _prepare_word(package: _Package, main: str) -> None:
    footnotes = package.related(main, "footnotes|endnotes").values()
    names = [name for name in (main, *footnotes) if _WORD_HINT.search(package.archive.read(name))]
    roots = {name: package.edit(name) for name in names}
    if main in roots:
        _add_word_margins(package, main, roots[main])
        _add_word_comments(package, main, roots[main])
    styles = {}
    if any(root.find(".//{*}rStyle") is not None for root in roots.values()):
        for name in package.related(main, "styles").values():
            styles = {_get(style, "styleId"): style.find("{*}rPr") for style in package.parse(name).iter("{*}style")}
    for root in roots.values():
        for run in list(root.iter("{*}r")):
            _rewrite_word_run(run, styles)


def _add_word_margins(package: _Package, main: str, root: Any) -> None:
    """Headers go before the body and footers after it. Each section may have its own copy of them."""
    body, seen = root.find("{*}body"), set()
    for role in ("header", "footer"):
        parts, blocks = package.related(main, role), []
        for key in dict.fromkeys(_get(reference, "id") for reference in root.iter(f"{{*}}{role}Reference")):
            if key in parts and (text := _words(margin := package.parse(parts[key]))) and text not in seen:
                seen.add(text)
                # Their pictures and links are named by ids that mean something else in the body.
                etree.strip_elements(margin, "{*}blip", "{*}imagedata", "{*}OLEObject")
                etree.strip_tags(margin, "{*}hyperlink")
                blocks += margin
        place = 0 if role == "header" else len(body)
        body[place:place] = blocks


def _add_word_comments(package: _Package, main: str, root: Any) -> None:
    for name in package.related(main, "comments").values():
        comments = {
            _get(comment, "id"): " ".join("".join(paragraph.itertext("{*}t")) for paragraph in comment.iter("{*}p"))
            for comment in package.parse(name)
        }
        for reference in list(root.iter("{*}commentReference")):
            if text := comments.get(_get(reference, "id"), "").strip():
                reference.addnext(_like(reference, "t", f" [Comment: {text}]"))


def _rewrite_word_run(run: Any, styles: dict[str, Any]) -> None:
    def setting(tag: str, attribute: str) -> str:
        inherited = styles.get(_get(run.find("{*}rPr/{*}rStyle"), "val"))
        sources = (source for source in (run.find("{*}rPr"), inherited) if source is not None)
        return next(filter(None, (_get(source.find(f"{{*}}{tag}"), attribute) for source in sources)), "")

    position, font = _WORD_POSITIONS.get(setting("vertAlign", "val")), symbol_font(setting("rFonts", "ascii"))
    for child in list(run):
        match etree.QName(child).localname:
            case "t" if position or font:
                child.text = marks.mark(marks.mark(child.text or "", font), position)
            case "sym":
                code, own = int(_get(child, "char", "FFFD"), 16), symbol_font(_get(child, "font"))
                symbol = marks.mark(chr(code), own) if code >= 32 else UNKNOWN
                run.replace(child, _like(run, "t", marks.mark(symbol, position)))
            case "noBreakHyphen":
                run.replace(child, _like(run, "t", marks.mark("-", position)))
            case "fldChar" if value := _word_field(child):
                shown = _like(run, "r")
                shown.append(_like(run, "t", value))
                run.addprevious(shown)


def _word_field(start: Any) -> str:
    """A tick box or a list keeps its state in its settings, where a text field has text."""
    if (box := start.find("{*}ffData/{*}checkBox")) is not None:
        state = box.find("{*}checked") if box.find("{*}checked") is not None else box.find("{*}default")
        return UNTICKED if state is None or _get(state, "val") in _OFF else TICKED
    if (choices := start.find("{*}ffData/{*}ddList")) is not None:
        place = int(_get(choices.find("{*}result"), "val") or _get(choices.find("{*}default"), "val") or 0)
        return "".join(_get(entry, "val") for entry in choices.findall("{*}listEntry")[place : place + 1])
    return ""


def _prepare_slides(package: _Package) -> None:
    for name in filter(_SLIDE.fullmatch, package.names):
        if not re.search(rb'baseline="-?[1-9]|dings|"Symbol"', package.archive.read(name)):
            continue
        for run in package.edit(name).iter("{*}r"):
            settings, text = run.find("{*}rPr"), run.find("{*}t")
            if settings is None or text is None or not text.text:
                continue
            # The symbol font applies to private codes alone.
            if font := symbol_font(_get(settings.find("{*}latin"), "typeface")):
                text.text = marks.mark(text.text, font)
            elif font := symbol_font(_get(settings.find("{*}sym"), "typeface")):
                text.text = re.sub("[\uf020-\uf0ff]+", marks.mark(r"\g<0>", font), text.text)
            text.text = marks.mark(text.text, _position(settings.get("baseline", "0")))


def _position(rise: str) -> str | None:
    """From "super", "sub" or a signed percentage."""
    if rise.startswith(("sub", "-")):
        return marks.LOWERED
    return marks.RAISED if re.match("super|0*[1-9]", rise) else None


def _prepare_open_document(package: _Package) -> None:
    manifest = "META-INF/manifest.xml"
    if manifest in package.names and b"encryption-data" in package.archive.read(manifest):
        raise Unreadable(LOCKED)
    content = package.edit("content.xml")
    shared = package.parse("styles.xml") if "styles.xml" in package.names else _like(content, "document-styles")
    if (body := content.find("{*}body/{*}text")) is not None:
        body[:0] = list(_open_margins(shared, "header"))
        body.extend(list(_open_margins(shared, "footer")))
    styles = {_get(style, "name"): style for root in (shared, content) for style in root.iter("{*}style")}
    for span in content.iter("{*}span"):
        own = styles.get(_get(span, "style-name"))
        sources = [style for style in (own, styles.get(_get(own, "parent-style-name"))) if style is not None]
        settings = [style.find("{*}text-properties") for style in sources]
        font = next(filter(None, (_get(found, "font-name") for found in settings)), "")
        rise = next(filter(None, (_get(found, "text-position") for found in settings)), "")
        # A second declaration of a font is named "Symbol1".
        for style in filter(None, (symbol_font(font) or symbol_font(font.removesuffix("1")), _position(rise))):
            _surround(span, marks.start(style), marks.END)
    for comment in list(content.iter("{*}annotation")):
        text, tail = " ".join(map(_words, comment.iter("{*}p"))), comment.tail
        comment.clear()
        comment.text, comment.tail = f" [Comment: {text}]", tail
    # anydoc reads a form's tick boxes only in spreadsheets.
    values = {_get(field, "id"): _get(field, "current-value") for field in content.iterfind(".//{*}form/*")}
    for box in content.iter("{*}checkbox"):
        values[_get(box, "id")] = TICKED if _get(box, "current-state") == "checked" else UNTICKED
    for control in content.iterfind("{*}body/{*}text//{*}control"):
        control.tail = values.get(_get(control, "control"), "") + (control.tail or "")


def _open_margins(styles: Any, role: str) -> Iterator[Any]:
    margins = (margin for page in styles.iter("{*}master-page") for margin in page if role in margin.tag.split("}")[-1])
    for margin in {_words(margin): margin for margin in margins if _get(margin, "display") != "false"}.values():
        etree.strip_elements(margin, "{*}image")
        yield from list(margin)


def _surround(element: Any, before: str, after: str) -> None:
    element.text = before + (element.text or "")
    if len(element):
        element[-1].tail = (element[-1].tail or "") + after
    else:
        element.text += after
