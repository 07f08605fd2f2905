import io
import zipfile
from email.message import EmailMessage

import pytest

from tests.support.documents import draw_photo, write_document, write_email, write_pdf


@pytest.mark.parametrize(
    ("page", "text"),
    [
        ("<style>p {}</style><script>run()</script><!-- x --><h1>He<b>llo</b></h1><p>a\n b<br>c", "Hello\n\na b\nc"),
        ("10<sup>6</sup> H<sub>2</sub>O 5<span style='vertical-align: super'>2</span>", "10⁶ H₂O 5²"),
        ("<ol start=3 type=a><li>x<li><p>y</p></ol><ul><li>z</ul><pre>1\n2</pre>", "c. x\nd. y\n\n- z\n\n1\n2"),
        ("<input value=Ida><input type=checkbox checked><select><option>A<option selected>B</select>", "Ida ☒ B"),
        ("<table><tr><td><p>1</p><td><div>2</div><tr><td><td>4</table>", "1 | 2\n| 4"),
        ("<p hidden>a</p><p style='display:none'>b</p>c</body></html><p>d", "c\n\nd"),
        ("<div>" * 900 + "deep", "deep"),
    ],
    ids=range(7),
)
def test_html_gives_what_a_browser_shows(tmp_path, read, page, text):
    (tmp_path / "t.html").write_text(page)
    assert read(tmp_path / "t.html").text == text


@pytest.mark.parametrize(
    ("charset", "codec", "text"),
    [
        ("windows-874", "cp874", "ยอดรวม 950"),
        ("ks_c_5601-1987", "cp949", "합계 950"),
        ("gb2312", "gbk", "镕 合计"),
        ("iso-2022-jp", "iso2022_jp", "合計 950"),
        ("iso-8859-1", "cp1252", "“Total” €9"),
        ("us-ascii", "utf-8", "Größe €9"),
        ("no-such-name", "utf-8", "Größe"),
    ],
)
def test_charsets_by_the_names_that_programs_give_them(tmp_path, read, charset, codec, text):
    data = text.encode(codec)
    subject = "".join(f"={byte:02X}" for byte in data)
    head = f"Subject: Re: =?{charset}?Q?{subject}?=\nContent-Type: text/plain; charset={charset}\n\n"
    (tmp_path / "t.eml").write_bytes(head.encode() + data)
    (tmp_path / "t.htm").write_bytes(f'<meta charset="{charset}">'.encode() + data)
    assert read(tmp_path / "t.eml").text == f"Subject: Re: {text}\n\n{text}"
    assert read(tmp_path / "t.htm").text == text


def test_every_inline_part_and_a_forwarded_message(tmp_path, read):
    inner = EmailMessage()
    inner["From"] = "Zoë <zoe@example.com>"
    inner.set_content(" ")
    inner.add_alternative("<p>We quote <b>3180</b>.</p>", subtype="html")
    draw_photo(["logo"], 8).save(logo := io.BytesIO(), "PNG")
    message = EmailMessage()
    message["Subject"] = "Fwd"
    message.set_content("Before")
    message.add_attachment(logo.getvalue(), "image", "png", disposition="inline")
    message.add_attachment("After", disposition="inline")
    message.add_attachment(inner)
    (tmp_path / "t.eml").write_bytes(bytes(message))
    document = read(tmp_path / "t.eml")
    parts = ["Subject: Fwd", "Before", "After", "Forwarded message", "From: Zoë <zoe@example.com>", "We quote 3180."]
    assert (document.text.split("\n\n"), document.notes) == (parts, [])


def test_attachments_are_read_under_their_names_or_named_as_unread(tmp_path, read):
    write_pdf(tmp_path / "bill.pdf", [["Total 128.40"], ["Terms"]])
    write_pdf(tmp_path / "no ending", [["Total 7.00"]])
    write_document(tmp_path / "Größe.docx", ["Size 42"])
    (tmp_path / "song.mp3").write_bytes(b"ID3")
    (tmp_path / "cut.pdf").write_bytes(b"%PDF-1.4")
    with zipfile.ZipFile(tmp_path / "more.zip", "w") as archive:
        archive.write(tmp_path / "no ending", "no ending")
    names = ["bill.pdf", "cut.pdf", "Größe.docx", "song.mp3", "more.zip"]
    write_email(tmp_path / "t.eml", "See these.", [tmp_path / name for name in names])
    document = read(tmp_path / "t.eml")
    assert "Attachment: Größe.docx\n\nSize 42" in document.text[: document.pages[0][0]]
    ends = [start for start, _ in document.pages[1:]] + [None]
    pages = {
        number: document.text[start:end].strip() for (start, number), end in zip(document.pages, ends, strict=True)
    }
    assert pages == {1: "Attachment: bill.pdf\n\nTotal 128.40", 2: "Terms", 3: "Attachment: no ending\n\nTotal 7.00"}
    damaged, unknown = document.notes
    assert damaged.startswith('The attachment "cut.pdf" was not read: it is damaged')
    assert unknown == 'The attachment "song.mp3" was not read: it is not of a kind that can be read.'
