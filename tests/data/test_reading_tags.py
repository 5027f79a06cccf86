"""Tagged tokens: CoNLL's variants, and tables."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import gold, jsonl, table

from acclimate import AcclimateWarning, InputError
from acclimate._data.formats.tags import Tagging

WORDS = [["Zoë", "stepped", "right", "down", "."], ["We", "wept", "."]]
BIO = [["O", "B-End_Job", "I-End_Job", "I-End_Job", "O"], ["O", "B-Cry", "O"]]
EXPECTED = [[("stepped right down", "End_Job")], [("wept", "Cry")]]


def lines(form, tags=BIO, gap="\n"):
    return gap.join(
        "".join(
            form.format(n=at + 1, word=word, tag=tag, s=number, first=f"Sentence: {number}" * (at == 0)) + "\n"
            for at, (word, tag) in enumerate(zip(*sentence, strict=True))
        )
        for number, sentence in enumerate(zip(WORDS, tags, strict=True))
    )


def respelt(form):
    return [[tag if tag == "O" else form.format(tag[0], tag[2:]) for tag in tags] for tags in BIO]


def cells(printed):
    return table(
        ["id", "tokens", "ner_tags"], *([at, *map(printed, row)] for at, row in enumerate(zip(WORDS, BIO, strict=True)))
    )


CONLLU = "{n}\t{word}\t_\tX\t_\t_\t0\tdep\t_\t"
BMES = [["O", "B-End_Job", "M-End_Job", "E-End_Job", "O"], ["O", "S-Cry", "O"]]
FORMS = {
    "tag first": {"a.txt": lines("{tag}\t{word}")},
    "tag first, with a header": {"a.tsv": "tag\tword\n" + lines("{tag}\t{word}")},
    "tag in the middle": {"a.txt": lines("{n} {word} {tag} NN")},
    "B_X": {"a.txt": lines("{word} {tag}", respelt("{}_{}"))},
    "X-B": {"a.txt": lines("{word} {tag}", respelt("{1}-{0}"))},
    "BMES": {"a.txt": lines("{word} {tag}", BMES)},
    "CoNLL-U": {"a.txt": "# text = Zoë\n1-2\tZoë's" + "\t_" * 8 + "\n" + lines(CONLLU + "ev={tag}|SpaceAfter=No")},
    "CoNLL-U with no O": {"a.conllu": lines(CONLLU + "NE={tag}").replace("NE=O", "_")},
    "Sentence #": {"a.csv": "Sentence #,Word,POS,Tag\n" + lines("{first},{word},X,{tag}", gap="")},
    "sentence_id": {"a.tsv": "sentence_id\twords\tlabels\n" + lines("{s}\t{word}\t{tag}", gap="")},
    "a token an object": {"a.jsonl": lines('{{"sentence_id": {s}, "token": "{word}", "tag": "{tag}"}}')},
    "Python lists": {"a.csv": cells(repr)},
    "NumPy lists": {"a.csv": cells(lambda items: repr(items).replace("', '", "'\n '"))},
    "JSON lists": {"a.csv": cells(lambda items: jsonl(items).strip())},
}


@pytest.mark.parametrize("task", [None, "events"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_sentences(convert, form, task):
    rows = convert(FORMS[form], task=task)
    assert gold(rows) == EXPECTED
    assert [row["text"] for row in rows] == [" ".join(words) for words in WORDS]


def test_a_plain_type_that_looks_prefixed_stays_whole(convert):
    assert gold(convert({"a.conll": "I O\nwrote E_mail\nof O\nflu Type-B\n"})) == [
        [("wrote", "E_mail"), ("flu", "Type-B")]
    ]


def test_of_several_columns_of_tags_the_last_is_read_and_the_others_named(convert):
    files = {"a.conll": "Zoë B-NP O\nleft B-VP B-Move\n"}
    with pytest.warns(AcclimateWarning, match="columns 1, 2 hold tags"):
        assert gold(convert(files)) == [[("left", "Move")]]
    assert gold(convert(files, label_column=1)) == [[("Zoë", "NP"), ("left", "VP")]]


def test_a_misc_key_with_plain_types_must_be_named(convert):
    files = {"a.conllu": CONLLU.format(n=1, word="Left") + "Event=Move\n"}
    with pytest.warns(AcclimateWarning, match="keys left unread are 'Event'"):
        assert gold(convert(files)) == [None]
    assert gold(convert(files, label_column="Event")) == [[("Left", "Move")]]


@pytest.mark.parametrize(("more", "text"), [({}, "We left"), ({"tweet": "We all left!"}, "We all left!")])
def test_tokens_with_no_tags_are_the_text_only_if_there_is_no_other(convert, more, text):
    assert convert({"a.jsonl": jsonl({"tokens": ["We", "left"]} | more)}) == [{"text": text}]


def test_numbered_tags_need_their_names(convert):
    files = {"a.csv": "tokens,ner_tags\n['We' 'left'],[0 1]\n"}
    with pytest.raises(InputError, match="line 2: the tags are numbers"):
        convert(files)
    assert gold(convert(files, label_map={"0": "O", "1": "B-Move"})) == [[("left", "Move")]]


def test_a_list_that_numpy_cut_short_is_refused(convert):
    with pytest.raises(InputError, match="line 3: the tokens must be a whole list"):
        convert({"a.csv": "tokens,tags\n['Go'],['O']\n['We' ... 'left'],['O' ... 'O']\n"})


@given(
    st.dictionaries(st.sampled_from("XYZ"), st.tuples(st.integers(0, 5), st.integers(1, 3))),
    st.sampled_from(["BIIB", "BIES", "BILU", "BMES"]),
    st.sampled_from(["{0}-{1}", "{0}_{1}", "{1}-{0}"]),
)
def test_nested_spans_read_back_in_every_scheme(spans, roles, form):
    spans = spans | {"Last": (8, 2)}
    tags = [[] for _ in range(10)]
    for kind, (start, size) in spans.items():
        for at, role in enumerate(roles[3] if size == 1 else roles[0] + roles[1] * (size - 2) + roles[2], start):
            tags[at].append(form.format(role, kind))
    joined = ["|".join(own) or "O" for own in tags]
    assert {kind: (start, end - start) for start, end, kind, _ in Tagging(joined).mentions(joined)} == spans
