"""The public Python interface, as lines of text. Run as a program, it pins those that the user docs show."""

import enum
import inspect
import re
import runpy
from pathlib import Path

import ingot
import ingot.onnxruntime
import ingot.serve
import ingot.tensorrt

PINNED = Path(__file__).with_suffix(".txt")
documented = runpy.run_path(str(Path(__file__).parent.parent / "surface/documented.py"))["documented"]
MADE_BY_INGOT = """Context Engine Size
    ICudaEngine IExecutionContext ILayer INetworkDefinition ITensor ITimingCache ParserError"""


def parameters(name, function):
    """Positions and defaults are pinned. So is the list of required parameters, which may not grow."""
    listed = [parameter for parameter in inspect.signature(function).parameters.values() if parameter.name != "self"]
    yield f"{name}({', '.join(parameter.name for parameter in listed if parameter.default is parameter.empty)})"
    for position, parameter in enumerate(listed):
        if parameter.default is not parameter.empty:
            place = "by name" if parameter.kind is parameter.KEYWORD_ONLY else f"at {position}"
            yield f"{name} takes {parameter.name}={parameter.default!r} {place}"


def members(name, kind):
    yield f"class {name}"
    if issubclass(kind, enum.Enum):
        yield from (f"{name}.{member} = {value.value!r}" for member, value in kind.__members__.items())
    elif hasattr(kind, "_fields"):
        yield f"{name} has {', '.join(kind._fields)}"
    else:
        ours = [base for base in kind.__mro__ if base.__module__.startswith("ingot")]
        for member, value in sorted({key: value for base in ours[::-1] for key, value in vars(base).items()}.items()):
            is_function = inspect.isfunction(value) or isinstance(value, classmethod)
            if member == "__init__" and kind.__name__ in MADE_BY_INGOT.split():
                continue
            if is_function and (member[0] != "_" or member in ("__init__", "__dlpack__", "__enter__", "__iter__")):
                yield from parameters(f"{name}.{member}", getattr(kind, member))
            elif member[0] != "_":
                yield f"{name}.{member}"
        for base in ours:  # What a constructor sets.
            constructor = vars(base).get("__init__")
            if inspect.isfunction(constructor) and constructor.__code__.co_filename.endswith(".py"):
                assigned = re.findall(r"self\.([a-zA-Z]\w*)(?:: [^=]+)? =", inspect.getsource(constructor))
                yield from (f"{name}.{member}" for member in assigned)


def surface():
    for module in ingot, ingot.onnxruntime, ingot.serve, ingot.tensorrt:
        for member in module.__all__:
            name, value = f"{module.__name__}.{member}", getattr(module, member)
            if inspect.isclass(value):
                yield from members(name, value)
            elif inspect.isfunction(value):
                yield from parameters(name, value)
            else:
                yield f"{name} = {value}"


def is_documented(line):
    """The docs must show the member, and for a line about one parameter, that too. `__init__` goes by its class."""
    path, parameter = re.match(r"(?:class )?([\w.]+)(?: takes (\w+))?", line).groups()
    member = [part for part in path.split(".") if not part.startswith("__")][-1]
    return {member, parameter or member} <= documented()


if __name__ == "__main__":
    PINNED.write_text("".join(line + "\n" for line in dict.fromkeys(surface()) if is_documented(line)))
