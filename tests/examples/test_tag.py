import gzip
import re

import pytest

from examples import tag

TRAIN = [
    "they/PRON can/AUX fish/VERB",
    "they/PRON can/AUX swim/VERB",
    "the/DET can/NOUN rusted/VERB",
    "the/DET fish/NOUN jumped/VERB",
    "the/DET dog/NOUN barked/VERB loudly/ADV",
] * 3
TEST = ["the/DET fish/NOUN can/AUX fish/VERB", "the/DET can/NOUN tumbled/VERB slowly/ADV"]


def row(number, form, upos):
    return "\t".join([str(number), form, "_", upos, *"______"]) + "\n"


def conllu_text(sentences):
    return "".join(
        "# a comment\n" + "".join(row(i, *word.split("/")) for i, word in enumerate(words.split(), 1)) + "\n"
        for words in sentences
    )


@pytest.fixture
def run(monkeypatch, capsys):
    def run(*paths):
        monkeypatch.setattr("sys.argv", ["tag.py", *map(str, paths)])
        tag.main()
        return capsys.readouterr().out

    return run


def test_context_and_suffixes_decide_the_tags(run, tmp_path):
    (tmp_path / "train").write_text(conllu_text(TRAIN))
    (tmp_path / "test").write_text(conllu_text(TEST))
    printed = run(tmp_path / "train", tmp_path / "test")
    assert "tagged 2 sentences, 8 words\nUPOS accuracy: 100.00%\non the 2 unknown words: 100.00%" in printed


@pytest.mark.parametrize(
    ("name", "encode"),
    [
        ("plain.conllu", str.encode),
        ("packed.conllu.gz", lambda text: gzip.compress(text.encode())),
        ("windows.conllu", lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")),
        ("typed.conllu", lambda text: f"\n \n{text.lower()}\t\n\n".encode()),
    ],
)
def test_only_the_words_of_the_basic_tree_are_read(tmp_path, name, encode):
    rows = [("1-2", "au", "_"), (1, "à", "ADP"), (2, "le", "DET"), ("2.1", "x", "X"), (3, "#", "SYM")]
    (tmp_path / name).write_bytes(encode("".join(row(*fields) for fields in rows)))
    assert tag.read(tmp_path / name) == [[("à", "ADP"), ("le", "DET"), ("#", "SYM")]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no sentences"),
        (b"just some text\n", "Invalid line"),
        (row(1, "word", "_").encode(), "'word' in sentence 1 has no UPOS tag"),
        (2 * row(1, "word", "X").encode(), "has the ID 1, not 2; blank lines"),
        (f"{row(1, 'a', 'X')}\n{row(2, 'b', 'X')}".encode(), "'b' in sentence 2 has the ID 2"),
        (row(1, "café", "NOUN").encode("latin-1"), "utf-8"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(run, tmp_path, capsys, content, cause):
    (tmp_path / "bad.conllu").write_bytes(content)
    with pytest.raises(SystemExit):
        run(tmp_path / "bad.conllu", tmp_path / "bad.conllu")
    assert re.search(f"bad.conllu.*{cause}", capsys.readouterr().err)


def test_english_web_text_is_tagged_to_92_percent(run, data):
    printed = run(*(data / "ud_english_ewt" / f"en_ewt-ud-{part}.conllu.gz" for part in ("train", "test")))
    assert "2077 sentences, 25094 words" in printed
    assert float(re.search(r"UPOS accuracy: ([\d.]+)%", printed)[1]) >= 92
