"""The interfaces as lines of text. `surface.py PATH_OF_INGOT` pins the lines whose names the user docs show."""

import json
import os
import re
import sys
from pathlib import Path

from declarations import declarations, declared_name
from documented import documented

from process import run

HERE = Path(__file__).parent
ROOT = HERE.parent.parent
PLUGIN_ABI = ROOT / "include/ingot/plugin_abi.h"


def output_of(*words):
    environment = os.environ | {"INGOT_DEVICE": "cpu", "COLUMNS": "200"}
    return run(*words, env=environment).stdout


def headers(_command):
    for folder in (ROOT / "include", ROOT / "compat/include"):
        for path in sorted(folder.rglob("*.h")):
            yield f"#include <{path.relative_to(folder)}>"
            yield from declarations(path.read_text())


def symbols(command):
    """Mangled, as the linker matches them. Copies of inline functions come and go with the optimiser."""
    for name in ("libingot.so", "libingot_nvinfer.so"):
        lines = output_of("nm", "--dynamic", "--defined-only", command.parent.parent / "lib" / name).splitlines()
        exported = (symbol for _, kind, symbol in map(str.split, lines) if kind != "W")
        yield from sorted(f"{name} {symbol}" for symbol in exported if not symbol.startswith("_ZN5ingot8internal"))


def flags_in(help_text):
    """Each spelling, with `=` if it takes a value. Spellings start a line, and two spaces end them."""
    for spellings in re.findall(r"^ {2,10}(-\S+(?:(?: |, +)\S+)*)", help_text.split("\nRefused:")[0], re.MULTILINE):
        spellings = re.split(" (?:Excludes|Needs):", spellings)[0]
        takes_value = re.search(r"=| [A-Z]", spellings)
        yield from (flag + "=" * bool(takes_value) for flag in re.findall(r"(?:^|[, ])(--?\w[\w-]*)", spellings))


def command_line(command):
    top = output_of(command, "--help")
    yield from (f"ingot {flag}" for flag in flags_in(top))
    for name in re.findall(r"^  (\w+)", re.split("subcommands:", top, flags=re.IGNORECASE)[1], re.MULTILINE):
        yield from (f"ingot {name} {flag}" for flag in sorted(set(flags_in(output_of(command, name, "--help")))))
    model = ROOT / "examples/digits/digits.onnx"
    for name, *flags in (["bench", "--duration=0", "--threads=1"], ["inspect"]):
        keys = json.loads(output_of(command, name, model, "--json", "--time-limit=0", *flags))
        yield from (f"ingot {name} --json gives {key}" for key in keys)


def is_documented(surface, line):
    if surface == "command_line":
        return line.split()[-1].removesuffix("=") in documented()
    if surface == "symbols":
        return re.split(r"[(\[]", output_of("c++filt", line.split()[1]))[0].split("::")[-1].strip() in documented()
    # The docs show the plugins' C interface as a whole, and compiled plugins depend on each line of it.
    return line in declarations(PLUGIN_ABI.read_text()) or declared_name(line) in documented()


SURFACES = {"headers": headers, "symbols": symbols, "command_line": command_line}

if __name__ == "__main__":
    for name, surface in SURFACES.items():
        lines = dict.fromkeys(surface(Path(sys.argv[1]).resolve()))
        (HERE / f"{name}.txt").write_text("".join(line + "\n" for line in lines if is_documented(name, line)))
