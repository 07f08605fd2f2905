import io
import zipfile

import docx
import pytest
from docx.oxml import parse_xml

from structgen.documents.document import Unreadable
from tests.support.documents import draw_photo, write_document, write_open_document

WORD = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def run(text, settings=""):
    return f'<w:r><w:rPr>{settings}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def field(settings):
    start = f'<w:r><w:fldChar w:fldCharType="begin"><w:ffData>{settings}</w:ffData></w:fldChar></w:r>'
    return f'{start}<w:r><w:instrText> FORM </w:instrText></w:r><w:r><w:fldChar w:fldCharType="end"/></w:r>'


RAISED = '<w:vertAlign w:val="superscript"/>'
CHOICES = '<w:ddList><w:result w:val="1"/><w:listEntry w:val="Oak"/><w:listEntry w:val="Ash"/></w:ddList>'


@pytest.mark.parametrize(
    ("runs", "text"),
    [
        (
            run("10") + run("-", RAISED) + run("3", RAISED) + run(" on 1") + run("s", RAISED) + run("t", RAISED),
            "10⁻³ on 1st",
        ),
        (run("10") + run("6", '<w:rStyle w:val="Up"/>') + run(" e") + run("2x", RAISED), "10⁶ e^(2x)"),
        (run("5 ") + '<w:r><w:sym w:font="Symbol" w:char="F06D"/></w:r>' + run("g"), "5 μg"),
        (run("5 ") + run("W", '<w:rFonts w:ascii="Symbol"/>'), "5 Ω"),
        ('<w:r><w:sym w:font="Wingdings 2" w:char="F052"/><w:sym w:font="Wingdings" w:char="F06F"/></w:r>', "☑☐"),
        (
            field("<w:checkBox><w:checked/></w:checkBox>") + field('<w:checkBox><w:default w:val="0"/></w:checkBox>'),
            "☒☐",
        ),
        (field('<w:checkBox><w:default w:val="1"/><w:checked w:val="0"/></w:checkBox>') + field(CHOICES), "☐Ash"),
        (f"<w:del><w:r><w:delText>40</w:delText></w:r></w:del><w:ins>{run('50')}</w:ins>", "50"),
        (
            f"<w:sdt><w:sdtContent>{run('Ida')}</w:sdtContent></w:sdt>" + run(" a_b * [1] &lt;x&gt;"),
            "Ida a_b * [1] <x>",
        ),
        (run("40", "<w:strike/>") + run(" 50"), "~~40~~ 50"),
    ],
    ids=range(10),
)
def test_a_word_paragraph(tmp_path, read, runs, text):
    document = docx.Document()
    document.styles.add_style("Up", docx.enum.style.WD_STYLE_TYPE.CHARACTER).font.superscript = True
    document.element.body.insert(0, parse_xml(f"<w:p {WORD}>{runs}</w:p>"))
    document.save(tmp_path / "t.docx")
    found = read(tmp_path / "t.docx")
    assert (found.text, found.notes) == (text, [])


def test_word_margins_lists_comments_and_a_pasted_scan(tmp_path, read):
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Acme Ltd"
    document.sections[0].footer.paragraphs[0].text = "Account 12"
    items = [document.add_paragraph(text, "List Number") for text in ("Pay", "Sign")]
    document.add_comment(items[1].runs, "In ink")
    draw_photo(["Total 12.85"], 64).save(scan := io.BytesIO(), "PNG")
    document.add_picture(scan)
    document.add_section()
    document.save(tmp_path / "t.docx")
    found = read(tmp_path / "t.docx")
    assert found.text == "Acme Ltd\n\n1. Pay\n2. Sign [Comment: In ink]\n\nTotal 12.85\n\nAccount 12"
    assert found.notes == ["Text on an embedded figure was recognised from a picture."]


def test_an_unknown_symbol_is_named(tmp_path, read):
    document = docx.Document()
    document.add_paragraph("Mark ")._p.append(parse_xml(f'<w:r {WORD}><w:sym w:font="Runes" w:char="F041"/></w:r>'))
    document.save(tmp_path / "t.docx")
    found = read(tmp_path / "t.docx")
    assert (found.text, found.notes) == ("Mark \ufffd", ["Some characters could not be read, and stand as \ufffd."])


@pytest.mark.parametrize("ending", ["docx", "html"])
def test_tables_keep_their_rows_and_empty_cells(tmp_path, read, ending):
    write_document(path := tmp_path / f"t.{ending}", ["Zoë <&> £3"], [("a", "b", "c"), ("1", "", "3")], ["End"])
    assert read(path).text == "Zoë <&> £3\n\na | b | c\n1 |  | 3\n\nEnd"


def test_slides_come_in_the_order_of_the_deck(tmp_path, read):
    spaces = f'xmlns:r="{RELATIONS}" ' + " ".join(
        f'xmlns:{prefix}="http://schemas.openxmlformats.org/{name}ml/2006/main"'
        for prefix, name in (("p", "presentation"), ("a", "drawing"))
    )

    def links(role, *targets):
        listed = "".join(
            f'<Relationship Id="r{n}" Type="{RELATIONS}/{role}" Target="{to}"/>' for n, to in enumerate(targets)
        )
        space = "http://schemas.openxmlformats.org/package/2006/relationships"
        return f'<Relationships xmlns="{space}">{listed}</Relationships>'

    with zipfile.ZipFile(tmp_path / "t.pptx", "w") as deck:
        deck.writestr("_rels/.rels", links("officeDocument", "ppt/presentation.xml"))
        deck.writestr("ppt/_rels/presentation.xml.rels", links("slide", "slides/a.xml", "slides/b.xml"))
        order = '<p:sldIdLst><p:sldId id="257" r:id="r1"/><p:sldId id="256" r:id="r0"/></p:sldIdLst>'
        deck.writestr("ppt/presentation.xml", f"<p:presentation {spaces}>{order}</p:presentation>")
        for name, text in (("a", "Last 10"), ("b", "First 5")):
            runs = f'<a:r><a:t>{text}</a:t></a:r><a:r><a:rPr baseline="30000"/><a:t>2</a:t></a:r>'
            shapes = f"<p:spTree><p:sp><p:txBody><a:p>{runs}</a:p></p:txBody></p:sp></p:spTree>"
            deck.writestr(f"ppt/slides/{name}.xml", f"<p:sld {spaces}><p:cSld>{shapes}</p:cSld></p:sld>")
    assert read(tmp_path / "t.pptx").text == "First 5²\n\nLast 10²"


def test_an_open_document(tmp_path, read):
    styles = '<style:style style:name="Up" style:family="text"><style:text-properties style:text-position="33% 58%"/>'
    body = """<text:p>10<text:span text:style-name="Up">3</text:span> cells<office:annotation>
    <text:p>Count again</text:p>
    </office:annotation>.</text:p>
    <table:table><table:table-row><table:table-cell><text:p>Tea</text:p></table:table-cell>
    <table:table-cell><text:p>3.00</text:p></table:table-cell></table:table-row></table:table>"""
    margins = "<style:master-page><style:footer><text:p>Account 12</text:p></style:footer></style:master-page>"
    write_open_document(tmp_path / "t.odt", "text", body, styles + "</style:style>", margins)
    assert read(tmp_path / "t.odt").text == "10³ cells [Comment: Count again].\n\nTea | 3.00\n\nAccount 12"


@pytest.mark.parametrize(
    ("content", "text"),
    [
        (r"caf\'e9 \u8364? 7 \{a\}", "café € 7 {a}"),
        (r"10{\super 3} 10\super -2\nosupersub  5{\f1 m}g {\f2 \'fe}", "10³ 10⁻² 5μg ☑"),
        (r"{\footer Foot\par}{\header Head\par}{\headerf Head\par}Body\par", "Head\n\nBody\n\nFoot"),
        (r"Pay {\deleted 40}{\revised 50}{\*\annotation Why?}", "Pay 50 [Comment: Why?]"),
        (r"{\field{\*\fldinst FORMCHECKBOX {\*\formfield{\fftype1\ffres25\ffdefres1}}}{\fldrslt}} Oak", "☒ Oak"),
        (r'5{\field{\*\fldinst SYMBOL 109 \\f "Symbol" \\s 12}{\fldrslt\f1}}g', "5μg"),
    ],
    ids=range(6),
)
def test_rich_text_even_under_the_ending_doc(tmp_path, read, content, text):
    fonts = r"{\fonttbl{\f0\fswiss Arial;}{\f1\fcharset2{\*\panose 0505}Symbol;}{\f2\fcharset2 Wingdings;}}"
    (tmp_path / "t.doc").write_text(rf"{{\rtf1\ansi\ansicpg1252{fonts}\f0 {content}}}")
    assert read(tmp_path / "t.doc").text == text


def test_a_locked_or_swollen_file_is_refused(tmp_path, read):
    with zipfile.ZipFile(tmp_path / "t.odt", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("META-INF/manifest.xml", "<manifest:encryption-data/>")
        archive.writestr("content.xml", bytes(2 << 20))
    with pytest.raises(Unreadable, match="locked with a password"):
        read(tmp_path / "t.odt")
    with pytest.raises(Unreadable, match="1 MB when unpacked"):
        read(tmp_path / "t.odt", max_unpacked_mb=1)
