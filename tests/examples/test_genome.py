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
