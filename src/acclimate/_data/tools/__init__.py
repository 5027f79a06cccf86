"""What labelling tools and other libraries write. To add one, write a module like these and list it here."""

from acclimate._data.options import Request
from acclimate._data.parts import Fields
from acclimate._data.tools import argilla, doccano, label_studio, prodigy, spacy, token_tables, verify_sheet
from acclimate._data.tools.common import Tool

TOOLS = (
    Tool("verify.csv", verify_sheet.recognises, verify_sheet.read),
    Tool("Argilla", argilla.recognises, argilla.read),
    Tool("Label Studio", label_studio.is_task, label_studio.read_tasks),
    Tool("Label Studio", label_studio.is_row, label_studio.read_rows),
    Tool("Prodigy", prodigy.recognises, prodigy.read),
    Tool("tagged tokens", token_tables.has_lists, token_tables.read_lists),
    Tool("token table", token_tables.is_row, token_tables.read_rows),
    Tool("spaCy", spacy.recognises, spacy.read),
    Tool("doccano", doccano.recognises, doccano.read),
)


def find_tool(fields: Fields, request: Request) -> Tool | None:
    """The first tool that knows this record for its own."""
    for tool in TOOLS:
        if tool.recognises(fields, request):
            return tool
    return None
