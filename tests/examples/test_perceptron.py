import pytest

from examples import perceptron
from tests.examples.test_tag import conllu_text


def run(monkeypatch, path):
    monkeypatch.setattr("sys.argv", ["perceptron.py", str(path), str(path), "--epochs", "40"])
    perceptron.main()


def test_transitions_carry_a_tag_beyond_the_reach_of_the_features(monkeypatch, capsys, tmp_path):
    (tmp_path / "text").write_text(conllu_text(["a/A x/A x/A x/A", "b/B x/B x/B x/B", "c/C"]))
    run(monkeypatch, tmp_path / "text")
    assert "on 9 words: 100.00%" in capsys.readouterr().out


def test_no_transition_is_counted_between_sentences():
    sentences = [[("a", "A"), ("b", "B")], [("a", "A")]]
    tagger = perceptron.Tagger(sentences)
    batch = tagger.encode(sentences)
    assert tagger.counts(batch, batch.tags)["transition"].toarray().tolist() == [[0, 1], [0, 0]]


def test_a_missing_file_is_refused_with_its_name(monkeypatch, capsys, tmp_path):
    with pytest.raises(SystemExit):
        run(monkeypatch, tmp_path / "absent")
    assert f"cannot read {tmp_path / 'absent'}" in capsys.readouterr().err
