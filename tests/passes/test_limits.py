"""A request that cannot fit is refused with the size that it would need."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import hyperdp as hd
from hyperdp import limits
from tests.passes.too_large import REFUSED


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("only Linux enforces RLIMIT_AS")
    command = [
        sys.executable,
        "-m",
        "tests.passes.too_large",
        tmp_path_factory.mktemp("limits") / "graph.npz",
    ]
    return json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[2]))


@pytest.mark.parametrize("name", REFUSED)
def test_a_request_that_cannot_fit_is_refused_with_its_size(outcomes, name):
    assert re.match(r"TooLargeError: .* would take (about )?\d", outcomes[name])


def test_a_huge_k_lists_the_few_paths_that_there_are(outcomes):
    assert outcomes["three paths"] == outcomes["three states"] == 3


def test_kbest_refuses_more_alternatives_than_its_ordinals_can_count(outcomes):
    assert "10,000,000,000 alternatives" in outcomes["ordinals"]


def test_the_room_follows_the_limit_on_address_space(outcomes):
    assert 2**29 < outcomes["room"] < 2**31


@pytest.mark.parametrize(
    ("line", "files"),
    [
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": "500000000"}),
        ("4:memory:/of/the/host", {"memory/memory.limit_in_bytes": "500000000"}),
    ],
)
def test_the_room_follows_the_tightest_cgroup(monkeypatch, tmp_path, line, files):
    for name, text in (files | {"cgroup": f"1:cpu:/\n{line}"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(limits, "_PROCESS", tmp_path)
    monkeypatch.setattr(limits, "_CGROUPS", tmp_path)
    limits.require_memory(10**8, 5, "{} things")
    with pytest.raises(
        hd.InputError, match=r"100,000,000 things would take about 600 MB, .* room for 500 MB"
    ):
        limits.require_memory(10**8, 6, "{} things")


def test_a_small_request_does_not_ask_the_system(monkeypatch):
    monkeypatch.setattr(limits, "room", lambda: 0)
    assert hd.chain([[0.0, -1.0]], [[0.0, 0.0], [0.0, 0.0]]).best().score == 0
    with pytest.raises(MemoryError):
        limits.require_memory(10**8, 1, "{} things")
