"""A request that cannot fit is refused with the size that it would need."""

import json
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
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
    return json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[1]))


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
    monkeypatch.setattr(limits, "_in_use", lambda: (0, 0, 0))
    monkeypatch.setattr(limits, "_PROCESS", tmp_path)
    monkeypatch.setattr(limits, "_CGROUPS", tmp_path)
    limits.require_memory(10**8, 5, "{} things")
    with pytest.raises(
        hd.InputError, match=r"100,000,000 things would take about 600 MB, .* room for 500 MB"
    ):
        limits.require_memory(10**8, 6, "{} things")


def test_the_room_shrinks_by_what_the_process_holds():
    before = limits.room()
    held = np.ones(2**25)
    assert before - limits.room() == pytest.approx(held.nbytes, rel=0.2)


@pytest.mark.parametrize(
    "memory",
    [
        pytest.param({"rss": 700, "vms": 5000, "shared": 400, "data": 350}, id="Linux"),
        pytest.param({"rss": 300, "vms": 400_000}, id="macOS"),
        pytest.param({"rss": 700, "vms": 300}, id="Windows"),
    ],
)
def test_the_room_is_physical_memory_less_what_each_system_reports(monkeypatch, memory):
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: SimpleNamespace(**memory))
    monkeypatch.setattr(limits, "_physical_memory", lambda: 1000)
    assert limits.room() == 700


def test_more_than_physical_memory_is_refused():
    with pytest.raises(hd.TooLargeError):
        limits.require_memory(psutil.virtual_memory().total, 1, "{} bytes")


def test_a_small_request_does_not_ask_the_system(monkeypatch):
    monkeypatch.setattr(limits, "room", lambda: 0)
    assert hd.chain([[0.0, -1.0]], [[0.0, 0.0], [0.0, 0.0]]).best().score == 0
    with pytest.raises(MemoryError):
        limits.require_memory(10**8, 1, "{} things")
