"""OpenDocument workbooks, written by hand."""

import io
import zipfile


def ods_cell(value, more=""):
    kind = f'float" office:value="{value}' if isinstance(value, float) else "string"
    words = f"<text:p>{value}</text:p>"
    return f'<table:table-cell office:value-type="{kind}" {more}>{words}</table:table-cell>'


def ods_of(rows):
    """From the XML of each row's cells."""
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    body = "".join(f"<table:table-row>{''.join(row)}</table:table-row>" for row in rows)
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="Data">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return stream.getvalue()
