"""Make the pictures of docs/gallery.md, by running its code. Name some to make only those."""

import re
import sys
from pathlib import Path
from typing import Any

from PIL import Image

DOCS = Path(__file__).parent
BLOCK_AND_PICTURE = re.compile(
    r"^```python\n(.*?)^```\n(?:\n!\[[^\n]*\]\((\S+)\))?", re.DOTALL | re.MULTILINE
)

if __name__ == "__main__":
    names: dict[str, Any] = {"__name__": "__main__"}
    page = DOCS / "gallery.md"
    text = page.read_text(encoding="utf-8")
    for block in BLOCK_AND_PICTURE.finditer(text):
        # With its true line numbers, since a recurrence is read from the page.
        exec(compile("\n" * text.count("\n", 0, block.start(1)) + block[1], str(page), "exec"), names)
        if block[2] and (not sys.argv[1:] or Path(block[2]).stem in sys.argv):
            names["picture"].attr(dpi="110")
            path = names["picture"].save(DOCS / block[2])
            Image.open(path).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE).save(path, optimize=True)
            print(path)
