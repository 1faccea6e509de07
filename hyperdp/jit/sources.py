"""A digest of the sources, which names each kernel on disk so that stale machine code is never reused."""

import hashlib
from pathlib import Path


def _digest(*folders: str) -> str:
    package = Path(__file__).parent.parent
    files = sorted(file for folder in folders for file in (package / folder).rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


SOURCES = _digest("jit", "semirings", "passes/kernels", "graph/symbolic")
"""A hash of every file that can affect a kernel. Taken at import, since an upgrade may replace the files."""
