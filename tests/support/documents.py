"""Small documents in each format that is read, and invented invoices with their right answers."""

import datetime
import html
import random
import zipfile
import zlib
from decimal import Decimal
from email.message import EmailMessage


def pdf_text(x, y, text, size=10, font="F"):
    """Operators that show `text` at that many points from the left and from the top."""
    return f"BT /{font} {size} Tf {x} {842 - y} Td <{text.encode('cp1252').hex()}> Tj ET\n"


def pdf_picture(image, x=0, y=0, width=595, height=842):
    data = zlib.compress(image.convert("L").tobytes()).hex()
    settings = f"/W {image.width}/H {image.height}/BPC 8/CS/G/F[/AHx/Fl]"
    return f"q {width} 0 0 {height} {x} {842 - y - height} cm BI{settings} ID {data}> EI Q\n"


def write_pdf(path, pages, trailer="", catalog="", settings="", extra=()):
    """A page is a list of lines in Windows-1252, or a string of operators.

    `settings` goes into each page's dictionary. The objects in `extra` are numbered from 3.
    """
    fonts = "/F<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>"
    fonts += "/S<</Type/Font/Subtype/Type1/BaseFont/Symbol>>"
    fonts += "/W<</Type/Font/Subtype/TrueType/BaseFont/Wingdings/Encoding/WinAnsiEncoding/FirstChar 254/Widths[900]>>"
    kids = " ".join(f"{3 + len(extra) + 2 * page} 0 R" for page in range(len(pages)))
    objects = [f"<</Type/Catalog/Pages 2 0 R{catalog}>>", f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]>>", *extra]
    objects = [text.encode() for text in objects]
    for content in pages:
        if not isinstance(content, str):
            content = "".join(pdf_text(50, 52 + 14 * row, line) for row, line in enumerate(content))
        stream = zlib.compress(content.encode())
        page = f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Resources<</Font<<{fonts}>>/XObject<</X 3 0 R>>>>"
        objects.append(f"{page}{settings}/Contents {len(objects) + 2} 0 R>>".encode())
        objects.append(b"<</Length %d/Filter/FlateDecode>>stream\n%b\nendstream" % (len(stream), stream))
    body, index = b"%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        index += f"{len(body):010} 00000 n \n"
        body += b"%d 0 obj\n%b\nendobj\n" % (number, content)
    end = f"trailer\n<</Size {len(objects) + 1}/Root 1 0 R{trailer}>>\nstartxref\n{len(body)}\n%%EOF\n"
    path.write_bytes(body + (index + end).encode())


def write_endless_pdf(path):
    """Forms that each draw the next one ten times: 2 KB, which PDFium unfolds until memory runs out."""
    forms = []
    for number in range(3, 13):
        inner, content = (f"/X {number + 1} 0 R", "/X Do " * 10) if number < 12 else ("", "0 0 m 9 9 l S")
        settings = f"/Subtype/Form/BBox[0 0 9 9]/Resources<</XObject<<{inner}>>>>/Length {len(content)}"
        forms.append(f"<<{settings}>>stream\n{content}\nendstream")
    write_pdf(path, ["/X Do"], extra=forms)


def draw_photo(lines, size=32):
    """Black on white. A tab in a line moves on to the right half."""
    from PIL import Image, ImageDraw, ImageFont

    font = ImageFont.load_default(size)
    width = max(12 * size, *(round(font.getlength(line)) + 2 * size for line in lines))
    image = Image.new("RGB", (width, round(size * (1.5 * len(lines) + 2))), "white")
    for row, line in enumerate(lines):
        for column, text in enumerate(line.split("\t")):
            ImageDraw.Draw(image).text((size + column * width * 0.6, size * (1 + 1.5 * row)), text, "black", font)
    return image


def write_photo(path, lines):
    """In the format that the path's ending names."""
    draw_photo(lines).save(path)


def write_email(path, body, attachments=()):
    """`attachments` are the paths of files."""
    message = EmailMessage()
    message["From"], message["Subject"] = "accounts@example.com", "Your document"
    message.set_content(body)
    for file in attachments:
        message.add_attachment(file.read_bytes(), "application", "octet-stream", filename=file.name)
    path.write_bytes(bytes(message))


def write_open_document(path, kind, body, styles="", master_pages=""):
    """`kind` is "text" or "spreadsheet"; the rest is XML."""
    prefixes = ("office", "style", "table", "text")
    spaces = " ".join(f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in prefixes)
    parts = {
        "content": f"<office:automatic-styles>{styles}</office:automatic-styles>"
        f"<office:body><office:{kind}>{body}</office:{kind}></office:body>",
        "styles": f"<office:master-styles>{master_pages}</office:master-styles>",
    }
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", f"application/vnd.oasis.opendocument.{kind}")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        for name, xml in parts.items():
            archive.writestr(f"{name}.xml", f"<office:document-{name} {spaces}>{xml}</office:document-{name}>")


def write_document(path, above, rows=(), below=()):
    """Paragraphs, a table and more paragraphs, in the format that the path's ending names."""
    lines = [*above, *("   ".join(row) for row in rows), *below]
    if path.suffix == ".pdf":
        write_pdf(path, [lines])
    elif path.suffix == ".docx":
        import docx

        document = docx.Document()
        for text in above:
            document.add_paragraph(text)
        if rows:
            for row, texts in zip(document.add_table(len(rows), len(rows[0])).rows, rows, strict=True):
                for cell, text in zip(row.cells, texts, strict=True):
                    cell.text = text
        for text in below:
            document.add_paragraph(text)
        document.save(path)
    elif path.suffix == ".html":
        top, bottom = ("".join(f"<p>{html.escape(text)}</p>\n" for text in part) for part in (above, below))
        table = "".join("<tr>" + "".join(f"<td>{html.escape(text)}</td>" for text in row) + "</tr>\n" for row in rows)
        path.write_text(f"<html><body>{top}<table>{table}</table>{bottom}</body></html>", "utf-8")
    elif path.suffix == ".eml":
        write_email(path, "\n".join(lines))
    else:
        path.write_text("\n".join(lines), "utf-8")


_GOODS = {
    "Birchwood Office Supplies": ["Stapler", "Ring binder", "Desk lamp", "Copy paper A4", "Whiteboard marker"],
    "Marlow & Finch Catering": ["Sandwich platter", "Fruit bowl", "Orange juice", "Carrot cake", "Table linen"],
    "Nordvik Marine": ["Mooring rope", "Life jacket", "Deck paint", "Bilge pump", "Anchor chain 8 mm"],
    "Café Solé Wholesale": ["Green tea", "Oat milk", "Cane sugar", "Paper cups", "Cocoa powder"],
    "Tessel Computers": ["USB cable", "Keyboard", "27-inch monitor", "Laptop stand", "Data recovery"],
}
INVOICE_FORMATS = ("pdf", "docx", "html", "eml", "txt")


def write_invoices(folder, count=20):
    """Returns each file's right answer, by name, shaped as the output of the ready recipe for invoices."""
    draw, answers = random.Random(0), {}
    for place in range(count):
        supplier = draw.choice(list(_GOODS))
        number = f"{draw.choice(['INV-', 'A', '25/'])}{draw.randrange(100, 9999)}"
        day = datetime.date(2025, 1, 1) + datetime.timedelta(draw.randrange(365))
        items = [
            (what, draw.randint(1, 24), Decimal(draw.randrange(150, 9000, 5)).scaleb(-2))
            for what in draw.sample(_GOODS[supplier], draw.randint(1, 3))
        ]
        total = [f"Total due: {sum(quantity * price for _, quantity, price in items)}"]
        path = folder / f"invoice-{place + 1:02}.{INVOICE_FORMATS[place % len(INVOICE_FORMATS)]}"
        if place % 3 == 0:
            rows = [(what, str(quantity), str(price), str(quantity * price)) for what, quantity, price in items]
            above = [supplier, f"Invoice {number}", f"Date: {day.day} {day:%B %Y}"]
            write_document(path, above, [("Description", "Qty", "Unit price", "Amount"), *rows], total)
        elif place % 3 == 1:
            rows = [(str(quantity), what, f"€{price}") for what, quantity, price in items]
            above = [f"Invoice no. {number}, {day}", f"Supplier: {supplier}", "Bill to: Hollis Primary School"]
            write_document(path, above, [("Units", "Article", "Each"), *rows], total)
        else:
            above = [f"{supplier} thanks you for your order.", f"This is invoice {number} of {day:%B} {day.day}, 2025."]
            write_document(path, above + [f"{n} x {what} at ${price} each" for what, n, price in items], (), total)
        answers[path.name] = {
            "supplier": supplier,
            "number": number,
            "date": str(day),
            "items": [{"what": what, "quantity": n, "unit_price": str(price)} for what, n, price in items],
        }
    return answers
