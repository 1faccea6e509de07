import json
import os
import signal
from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.models.contract", "tests.models.sequence_contract")


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which the repository does not ship."""
    folder = os.environ.get("HYPERDP_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("HYPERDP_DATA does not name a folder")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def reference(data):
    """Loads the inputs and the published results of a worked example, by name."""

    def load(name):
        example = json.loads((data / "reference" / f"{name}.json").read_text(encoding="utf-8"))
        return example["inputs"], example["expected"]

    return load


@pytest.fixture
def ctrl_c():
    """Makes SIGINT raise KeyboardInterrupt, even in a background job, which starts with it ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
