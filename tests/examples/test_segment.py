import pytest

from tests.examples.test_tag import conllu_text

pytest.importorskip("torch")
from examples import segment


def test_every_model_cuts_known_words_in_a_new_order(monkeypatch, capsys, tmp_path):
    texts = {
        "train": ["我 喜歡 圖書館", "圖書館 很 安靜", "他 很 喜歡 我", "安靜 他"] * 2,
        "test": ["他 喜歡 安靜 圖書館"],
    }
    for name, lines in texts.items():
        (tmp_path / name).write_text(conllu_text([f"{x.replace(' ', '/X ')}/X" for x in lines]), "utf-8")
    monkeypatch.setattr("sys.argv", ["segment.py", *(str(tmp_path / name) for name in texts)])
    segment.main()
    assert capsys.readouterr().out.count("F1 100.00%") == 3


def test_a_training_sentence_does_not_vouch_for_its_own_words():
    vocabulary = segment.Vocabulary([["ab", "c"], ["c"]])
    assert not vocabulary.encode(["ab", "c"], training=True).known[0, 1]
    assert vocabulary.encode(["ab", "c"], training=True).known[2, 0]
    assert vocabulary.encode(["ab", "c"], training=False).known[0, 1]


def test_f1_counts_words_with_both_ends_right():
    assert segment.f1([[(0, 1), (1, 2), (2, 3)]], [[(0, 2), (2, 3)]]) == pytest.approx(0.4)
