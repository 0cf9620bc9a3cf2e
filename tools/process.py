"""Runs a program, usually the `ingot` command, for the tests, the benchmarks and the tools."""

import os
import subprocess
import sys
from dataclasses import dataclass
from typing import Any

# A process inherits its parent's peak memory, so a small parent does the measuring.
MEASURING_PARENT = """import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:])
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print("\\n", time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024)
sys.exit(status)"""


class WrongStatus(Exception):
    """A program exited with another status than expected. The message ends with its output."""


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float
    peak_bytes: int  # of the largest process, children included


def run(*words: object, status: int | None = 0, **options: Any) -> subprocess.CompletedProcess[str]:
    """Captures the output as text. A `status` of None accepts any; the options are those of `subprocess.run`."""
    command = [str(word) for word in words]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    if status is not None and done.returncode != status:
        output = done.stdout[-5000:] + done.stderr[-5000:]
        raise WrongStatus(f"{' '.join(command)} exited with {done.returncode}, not {status}:\n{output}")
    return done


def run_installed(*words: object, cwd: os.PathLike[str] | None = None, **variables: object) -> str:
    """Returns the output of a run on the CPU, without the search paths that lead to the build folder."""
    hidden = ("PYTHONPATH", "LD_LIBRARY_PATH", "INGOT_CUDA_LIBRARY_PATH")
    environment = {name: value for name, value in os.environ.items() if name not in hidden}
    environment |= {"INGOT_DEVICE": "cpu"} | {name: str(value) for name, value in variables.items()}
    return run(*words, cwd=cwd, env=environment).stdout


def measure(*words: object, **options: Any) -> Usage:
    """Runs a program that must succeed, as the child of a helper process."""
    output = run(sys.executable, "-c", MEASURING_PARENT, *words, **options).stdout
    seconds, cpu_seconds, peak_bytes = output.split()[-3:]
    return Usage(float(seconds), float(cpu_seconds), int(peak_bytes))
