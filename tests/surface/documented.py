"""The names that the user docs show as code. Only these are pinned."""

import functools
import re
from pathlib import Path

ROOT = Path(__file__).parent.parent.parent
FOR_MAINTAINERS = ("architecture.md", "gpu-kernels.md", "maintaining.md", "testing.md")


def words_in_code(page):
    """A flag also shows the option of its name: `--time-limit` is `time_limit`."""
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", page, re.DOTALL))
    flags = re.findall(r"(?<![\w-])--?\w[\w-]*", code)
    return {*re.findall(r"\w+", code), *flags, *(flag.lstrip("-").replace("-", "_") for flag in flags)}


@functools.cache
def documented():
    pages = [ROOT / "README.md", *(page for page in (ROOT / "docs").glob("*.md") if page.name not in FOR_MAINTAINERS)]
    return set().union(*(words_in_code(page.read_text()) for page in pages))
