"""Shows the examples in docstrings as code on the API page, where Markdown would read them as quotations."""

import re
from typing import Any

import griffe


class FenceExamples(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            obj.docstring.value = re.sub(r"(?m)^>>> .*(\n.+)*", "```python\n\\g<0>\n```", obj.docstring.value)
