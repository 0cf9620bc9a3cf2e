"""The `ingot` command of the Python package."""

import os
import signal
import sys

from ingot._program import native_program


def main() -> int:
    if sys.argv[1:2] == ["serve"]:
        from ingot import serve

        return serve.main(sys.argv[2:])
    if sys.argv[1:2] == ["generate"]:
        from ingot import _generate_command

        return _generate_command.main(sys.argv[2:])
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    program = native_program()
    try:
        os.execv(program, [str(program), *sys.argv[1:]])
    except OSError as error:
        print(f"ingot: cannot start {program}: {error.strerror}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
