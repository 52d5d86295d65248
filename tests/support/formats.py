"""Pairs written in each corpus format, by libraries and templates that the readers do not use."""

import csv
import io
import json
import zipfile
from xml.sax.saxutils import escape

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

PAIRS = [
    ("a red car, fast", "une voiture; rouge"),
    ('say "hi" & <go>', "dis « où »"),
    ("sky", "ciel"),
]


def saved(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def csv_text(rows, separator=","):
    file = io.StringIO()
    csv.writer(file, delimiter=separator).writerows(rows)
    return file.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return saved(book.save)


def records(pairs, nested=True):
    flat = [{"en": source, "fr": target} for source, target in pairs]
    return [{"id": n, "translation": each} for n, each in enumerate(flat)] if nested else flat


def jsonl(pairs, nested=True):
    return "".join(json.dumps(each) + "\n" for each in records(pairs, nested))


def parquet(pairs, nested=True, **options):
    table = pa.Table.from_pylist(records(pairs, nested))
    return saved(lambda file: pq.write_table(table, file, **options))


def arrow(pairs, new=pa.ipc.new_stream):
    table, sink = pa.Table.from_pylist(records(pairs)), pa.BufferOutputStream()
    with new(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def escaped(pairs):
    return [tuple(map(escape, pair)) for pair in pairs]


def tmx(pairs, tags=("EN-US", "fr_FR"), head=""):
    """The pairs are markup here, and unit n is on line n + 1."""
    units = (
        "".join(
            f'<tuv xml:lang="{tag}"><seg>{text}</seg></tuv>'
            for tag, text in zip(tags, pair, strict=False)
        )
        for pair in pairs
    )
    return (
        f"{head}<tmx><body>\n" + "".join(f"<tu>{each}</tu>\n" for each in units) + "</body></tmx>"
    )


def xliff1(pairs, languages='source-language="en-GB" target-language="FR"', more=""):
    units = "".join(
        f'<trans-unit><source>{a}</source><target state="new">{b}</target>'
        "<alt-trans><target>no</target></alt-trans></trans-unit>\n"
        for a, b in pairs
    )
    root = '<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2">'
    return f"{root}<file {languages}><body>\n{units}{more}</body></file></xliff>"


def xliff2(pairs):
    parts = "".join(
        f"<segment><source>{a}</source><target>{b}</target></segment>" for a, b in pairs
    )
    file = f"<file><group><unit>{parts}</unit></group></file>"
    return f'<xliff version="2.0" srcLang="en">{file}</xliff>'


def po(pairs, header="Language: fr_CA\\n", more=""):
    quoted = ([json.dumps(text, ensure_ascii=False) for text in pair] for pair in pairs)
    entries = "".join(f"\nmsgid {source}\nmsgstr {target}\n" for source, target in quoted)
    return f'msgid ""\nmsgstr "{header}"\n{entries}{more}'


def wmt_xml(pairs):
    source, target = (
        [f'<seg id="{n}">{t}</seg>' for n, t in enumerate(s)] for s in zip(*pairs, strict=True)
    )
    sides = f'<src lang="en">{"".join(source)}</src><ref lang="fr">{"".join(target[::-1])}</ref>'
    return f'<dataset><collection><doc>{sides}<hyp lang="fr"/></doc></collection></dataset>'


def sgml(texts, document="d"):
    segments = "".join(f'<seg id="{n}">{text}</seg>\n' for n, text in enumerate(texts))
    return f'<srcset>\n<DOC docid="{document}">\n{segments}</DOC>\n</srcset>\n'


def opus(pairs):
    def write(file):
        with zipfile.ZipFile(file, "w") as archive:
            for language, side in zip(("en", "fr"), zip(*pairs, strict=True), strict=True):
                archive.writestr(f"Corpus.en-fr.{language}", "\n".join(side) + "\n")
                archive.writestr(f"__MACOSX/._Corpus.en-fr.{language}", "junk")
            archive.writestr("README", "About")

    return saved(write)
