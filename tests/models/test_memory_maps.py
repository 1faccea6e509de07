"""Long sequences whose tables and results lie in files."""

import numpy as np
import pytest
from numpy.lib.format import open_memmap
from numpy.testing import assert_array_equal

import hyperdp as hd

MOVES = np.array([[0.0, -2], [-1, 0]])


@pytest.mark.parametrize("lengths", [None, [300, 0, 120]])
def test_marginals_go_from_one_file_to_another(tmp_path, lengths):
    emission = np.random.default_rng(0).normal(size=(3, 300, 2)).astype(np.float32)
    np.save(tmp_path / "in.npy", emission)
    out = open_memmap(tmp_path / "out.npy", "w+", np.float64, emission.shape)
    out[...] = np.nan
    hd.chain(np.load(tmp_path / "in.npy", "r"), MOVES, lengths=lengths).marginals("emission", out=out)
    out.flush()
    assert_array_equal(
        np.load(tmp_path / "out.npy"), hd.chain(emission, MOVES, lengths=lengths).marginals().emission
    )


def test_an_unfit_array_is_refused_and_left_alone():
    emission = np.ones((3, 2))
    model, locked = hd.chain(emission, MOVES), np.broadcast_to(np.ones((3, 2)), (3, 2))
    for out in np.ones((2, 3)), np.ones((3, 2), np.float32), np.ones((2, 3)).T, locked, emission:
        with pytest.raises(hd.InputError, match="out "):
            model.marginals("emission", out=out)
        assert (out == 1).all()
    with pytest.raises(hd.InputError, match="one table"):
        model.marginals(out=np.ones((3, 2)))


def test_offsets_beyond_32_bits(tmp_path):
    """The file is sparse: of its 26 GB, only the frames in use are ever touched."""
    emission = open_memmap(tmp_path / "emission.npy", "w+", np.float32, (3, 2**29 + 8, 4))
    emission[:, :5] = frames = np.random.default_rng(0).normal(size=(3, 5, 4)).astype(np.float32)
    transition = np.arange(16.0).reshape(4, 4) / -8
    found = hd.chain(emission, transition, lengths=[5, 5, 5]).log_partition()
    np.testing.assert_array_equal(found, hd.chain(frames, transition).log_partition())
