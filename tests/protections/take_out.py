"""Takes each protection out in turn, and shows that its test passes with it and fails without.

    take_out.py FOLDER [CMAKE FLAG]...

The sources are copied to FOLDER and built there once, with a switch at each protection that WITHOUT turns.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from protections import PROTECTIONS, Protection

ROOT = Path(__file__).parents[2]


def copy_with_switches(folder: Path) -> None:
    listed = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listed, cwd=ROOT, text=True).splitlines():
        content = (ROOT / name).read_bytes()
        for protection in PROTECTIONS:
            if protection.file == name:
                content = protection.with_switch(content.decode()).encode()
        copy = folder / name
        if not copy.exists() or copy.read_bytes() != content:
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content)
            shutil.copymode(ROOT / name, copy)


def passes(build: Path, test: str, without: str) -> bool:
    device, suite, pattern = test.split()
    command = [build / "bin" / f"test_{suite}", f"--gtest_filter={pattern}"]
    if device == "fake":
        command = [ROOT / "tests/fake_cuda/run", build, *command]
    environment = os.environ | {"WITHOUT": without, "XDG_CACHE_HOME": str(build / "test-cache")}
    done = subprocess.run(["timeout", "120", *command], env=environment, capture_output=True, text=True)
    if done.returncode == 0 and "[       OK ]" not in done.stdout:
        sys.exit(f"{test} ran nothing")
    return done.returncode == 0


def is_needed(build: Path, protection: Protection, test: str) -> bool:
    with_it, without_it = (passes(build, test, name) for name in ("", protection.name))
    verdict = "FAILS EVEN WITH IT" if not with_it else "PASSES WITHOUT IT" if without_it else "fails without it"
    print(f"{protection.name}: {test}: {verdict}", flush=True)
    return with_it and not without_it


def main() -> None:
    folder = Path(sys.argv[1]).resolve()
    build = folder / "build"
    copy_with_switches(folder)
    subprocess.run(
        ["cmake", "-S", folder, "-B", build, "-G", "Ninja", "--log-level=WARNING", *sys.argv[2:]], check=True
    )
    suites = {f"test_{test.split()[1]}" for protection in PROTECTIONS for test in protection.tests}
    subprocess.run(["cmake", "--build", build, "--target", *suites], check=True)
    verdicts = [is_needed(build, protection, test) for protection in PROTECTIONS for test in protection.tests]
    sys.exit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
