import gzip

import numpy as np
import pytest

from examples import genome


@pytest.fixture
def run(monkeypatch, capsys):
    def run(path):
        """The columns of the printed table."""
        monkeypatch.setattr("sys.argv", ["genome.py", str(path)])
        genome.main()
        return np.loadtxt(capsys.readouterr().out.splitlines()[2:], ndmin=2).T

    return run


def test_a_planted_island_is_found(run, tmp_path):
    rng = np.random.default_rng(0)
    parts = ["".join(rng.choice(list(letters), 500)) for letters in ("AAATTTCGN", "cccgggat", "AAATTTCG")]
    (tmp_path / "island.fa").write_text("\n".join([">island", *parts]))
    assert run(tmp_path / "island.fa")[1] == pytest.approx([500, 1000, 1500], abs=20)


def test_the_left_arm_of_lambda_is_rich_in_g_and_c(run, data):
    first, last, _, share, _ = run(data / "dna" / "lambda_virus.fa")
    arm = np.argmax(last - first)
    assert (last[-1], len(last) < 15) == (48_502, True)
    assert 21_000 < last[arm] < 23_000
    assert share[arm] > 0.55 > 0.45 > share[arm + 1]


@pytest.mark.parametrize(
    "content",
    [
        b">x\nACGT\nNA\n",
        "\r\n>x\r\nacgt \r\n\r\nna".encode("utf-8-sig"),
        b"; a comment\r>x\rAC GU\r-A\r",
    ],
)
def test_a_file_reads_alike_however_it_was_saved(tmp_path, content):
    (tmp_path / "x.fa").write_bytes(content)
    (tmp_path / "x.fa.gz").write_bytes(gzip.compress(content))
    for name in "x.fa", "x.fa.gz":
        assert genome.read(tmp_path / name).tolist() == [*"ACGT", None, "A"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ACGT", "0 FASTA records"),
        (">x\nAC\n>y\nGT", "2 FASTA records"),
        (">x\nMKLV", "position 3 holds 'L'"),
    ],
)
def test_what_is_not_one_genome_is_refused(run, tmp_path, capsys, text, cause):
    (tmp_path / "x.fa").write_text(text)
    with pytest.raises(SystemExit):
        run(tmp_path / "x.fa")
    assert cause in capsys.readouterr().err
