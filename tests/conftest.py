import json
import os
import signal
from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.models.contract", "tests.models.sequence_contract")


def pytest_addoption(parser):
    parser.addoption("--rest", action="store_true", help="leave out the tests that tests/quick.txt lists")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--rest"):
        return
    # `--deselect test_a` would drop `test_a_b` too, which `pytest test_a` does not run.
    lines = Path(__file__).with_name("quick.txt").read_text(encoding="utf-8").splitlines()
    parents = tuple(line + separator for line in lines for separator in ("/", "::", "["))
    quick = {item for item in items if item.nodeid in lines or item.nodeid.startswith(parents)}
    config.hook.pytest_deselected(items=list(quick))
    items[:] = [item for item in items if item not in quick]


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
