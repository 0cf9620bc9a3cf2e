"""`python -m ingot.tensorrt --install` makes `import tensorrt` give this package."""

import argparse
import importlib.util
import sys
import sysconfig
from pathlib import Path

TITLE = '"""Written by `python -m ingot.tensorrt --install`: `import tensorrt` gives Ingot\'s."""\n'


def alias_source(release: str | None) -> str:
    setting = f'import os\nos.environ.setdefault("INGOT_TENSORRT", "{release}")\n' if release else ""
    return f"{TITLE}{setting}import sys\nimport ingot.tensorrt\nsys.modules[__name__] = ingot.tensorrt\n"


def main() -> None:
    parser = argparse.ArgumentParser("python -m ingot.tensorrt", description="Make `import tensorrt` give Ingot's.")
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument("--install", action="store_true", help="write tensorrt.py into this environment")
    action.add_argument("--uninstall", action="store_true", help="remove that file")
    parser.add_argument("--release", choices=["7", "8", "10", "11"], help="the default for INGOT_TENSORRT")
    parser.add_argument("--target", type=Path, help="another folder than site-packages, to put on PYTHONPATH")
    arguments = parser.parse_args()

    alias = (arguments.target or Path(sysconfig.get_path("purelib"))) / "tensorrt.py"
    if alias.exists() and not alias.read_text().startswith(TITLE):
        sys.exit(f"{alias} is not Ingot's, so it is left as it is")
    if arguments.uninstall:
        alias.unlink(missing_ok=True)
        return
    other = None if arguments.target or alias.exists() else importlib.util.find_spec("tensorrt")
    if other is not None and other.origin is not None:
        sys.exit(f"this environment has TensorRT at {other.origin}; uninstall that, or use --target")
    alias.parent.mkdir(parents=True, exist_ok=True)
    alias.write_text(alias_source(arguments.release))
    print(f"wrote {alias}")


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        sys.exit(str(error))
