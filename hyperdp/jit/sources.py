"""A digest of the sources, which names each kernel on disk so that stale machine code is never reused."""

import hashlib
from pathlib import Path


def _digest(*patterns: str) -> str:
    package = Path(__file__).parent.parent
    files = sorted(file for pattern in patterns for file in package.glob(pattern))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


SOURCES = _digest(
    *(f"{folder}/**/*.py" for folder in ("jit", "semirings", "passes/kernels")),
    *(f"graph/{name}.py" for name in ("formulas", "operators", "calculus")),
)
"""Changes with any file that can shape a kernel. It is read at import, since an upgrade may follow."""
