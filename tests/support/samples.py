"""One small, model-written file for each format that is read."""

import csv
import gzip
import io
import json

import openpyxl
import pyarrow
import pyarrow.parquet

ROWS = [
    {"text": "The café was warm, and so was the soup.", "label": "pos"},
    {"text": 'They called it "fresh"; it was not.', "label": "neg"},
    {"text": "It broke within a week", "label": "neg"},
    {"text": "Worth every € that I paid", "label": "pos"},
]
TOKENS = ["Zoë", "resigned", "."]
_MENTION = {"event_type": "Quit", "trigger": {"text": "resigned", "start": 1, "end": 2}}
LAYOUTS = {
    "nlpcl": {"words": TOKENS, "golden-event-mentions": [_MENTION]},
    "OneIE": {"doc_id": "d", "sent_id": "d-0", "tokens": TOKENS, "event_mentions": [_MENTION]},
    "TextEE": {"doc_id": "d", "wnd_id": "d-0", "tokens": TOKENS, "event_mentions": [_MENTION]},
    "DyGIE++": {"doc_key": "d", "sentences": [["Hi", "!"], TOKENS], "events": [[], [[[3, "Quit"], [2, 2, "Who"]]]]},
    "MAVEN": {
        "id": "d",
        "content": [{"tokens": ["Hi"]}, {"tokens": TOKENS}],
        "events": [{"type": "Quit", "mention": [{"trigger_word": "resigned", "sent_id": 1, "offset": [1, 2]}]}],
    },
    "OmniEvent": {
        "text": "Zoë resigned .",
        "events": [
            {"type": "Quit", "triggers": [{"trigger_word": "resigned", "position": [4, 12]}]},
            {"type": "NA", "triggers": [{"trigger_word": "Zoë", "position": [0, 3]}]},
        ],
    },
    "tagged tokens": {"tokens": TOKENS, "ner_tags": ["O", "B-Quit", "O"]},
}


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def parquet(rows):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), stream := io.BytesIO())
    return stream.getvalue()


def jsonl(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def table(*rows, separator=","):
    csv.writer(stream := io.StringIO(), delimiter=separator).writerows(rows)
    return stream.getvalue()


def gold(rows):
    """Each row's label, its labels, or its triggers as (words, type)."""
    return [
        [(row["text"][event["start"] : event["end"]], event["type"]) for event in row["events"]]
        if "events" in row
        else row.get("labels", row.get("label"))
        for row in rows
    ]


def apf(*anchors):
    """From (start, inclusive end, text) of each trigger."""
    mentions = "".join(
        f'<event_mention ID="m{start}"><extent><charseq START="0" END="1">x</charseq></extent>'
        f'<anchor><charseq START="{start}" END="{end}">{text}</charseq></anchor></event_mention>'
        for start, end, text in anchors
    )
    return f'<source_file><document><event TYPE="Job" SUBTYPE="Quit">{mentions}</event></document></source_file>'


def write(folder, files):
    """Write each name's bytes or text, and return the first one's path."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / next(iter(files))


CSV = "text,label\n" + "".join('"{}",{}\n'.format(row["text"].replace('"', '""'), row["label"]) for row in ROWS)
TSV = "".join(f"{row['label']}\t{row['text']}\n" for row in ROWS)
JSONL = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
CELLS = [["text", "label"], *(list(row.values()) for row in ROWS)]
# Each of these holds ROWS.
TABLES = {
    "csv": {"a.csv": CSV},
    "tsv": {"a.tsv": TSV},
    "utf-16": {"a.txt": f"label\ttext\n{TSV}".encode("utf-16")},
    "gzip": {"a.csv.gz": gzip.compress(CSV.encode(), mtime=0)},
    "jsonl": {"a.jsonl": JSONL},
    "json": {"a.json": json.dumps(ROWS, indent=1)},
    "wrapped json": {"a.json": json.dumps({"version": 2, "data": ROWS})},
    "xlsx": {"a.xlsx": workbook(Sheet=CELLS)},
    "parquet": {"a.parquet": parquet(ROWS)},
}
SGM = "<DOC>\n<DOCID> d </DOCID>\n<TEXT>\nZoë of R&amp;D resigned.\n</TEXT>\n</DOC>\n"
# Each of these holds one trigger, "resigned".
CORPORA = {
    **{name: {"a.json": f"{json.dumps(record)}\n"} for name, record in LAYOUTS.items()},
    "conll": {"a.conll": "-DOCSTART- O\n\nHi O\n\nZoë O\nresigned B-Quit\n. O\n"},
    "brat": {"a.ann": "T1\tQuit 11 19\tresigned\n#1\tAnnotatorNotes T1\tsure\n", "a.txt": "Hello. Zoë resigned."},
    "bionlp": {
        "a.a2": "T2\tQuit 4 12\tresigned\nE1\tQuit:T2 Theme:T1\nE2\tQuit:T2\n",
        "a.a1": "T1\tPerson 0 3\tZoë\n",
        "a.txt": "Zoë resigned.",
    },
    "timeml": {"a.tml": '<TimeML><TEXT>Zoë &amp; I <EVENT class="Quit">resigned </EVENT>today.</TEXT></TimeML>'},
    "ace": {"a.sgm": SGM, "a.apf.xml": apf((21, 28, "resigned"))},
}
