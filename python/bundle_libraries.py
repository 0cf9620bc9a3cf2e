"""bundle_libraries.py PACKAGE: copies into an installed package the shared libraries that a Linux system may lack."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

# What every system with glibc has, as for manylinux wheels.
SYSTEM = re.compile(r"(libc|libm|libdl|librt|libpthread|libgcc_s|libstdc\+\+|ld-linux.*)\.so")


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def is_elf(file: Path) -> bool:
    with file.open("rb") as stream:
        return stream.read(4) == b"\x7fELF"


def foreign_libraries(binary: Path) -> dict[str, Path]:
    found = dict(re.findall(r"^\s*(\S+) => (/.+?|not found)(?: \(0x\w+\))?$", output("ldd", binary), re.MULTILINE))
    libraries = {name: path for name, path in found.items() if not SYSTEM.match(name) and "libingot" not in name}
    if "not found" in libraries.values():
        sys.exit(f"{binary} needs libraries that are missing: {libraries}")
    return {name: Path(path) for name, path in libraries.items()}


def private_name(name: str) -> str:
    """The loader knows a library by name, and would take another package's build of it for ours."""
    return name if name.startswith("libingot.") else name.replace(".so", "-ingot.so", 1)


def copy_licence(library: Path, folder: Path) -> None:
    """Where the library came from a Debian package."""
    if shutil.which("dpkg-query"):
        pattern = "*/" + "/".join(library.resolve().parts[-2:])  # It may be listed under /lib or /usr/lib.
        asked = subprocess.run(["dpkg-query", "-S", pattern], capture_output=True, text=True)
        package = asked.stdout.partition(":")[0]
        if (licence := Path("/usr/share/doc", package, "copyright")).is_file():
            folder.mkdir(exist_ok=True)
            shutil.copyfile(licence, folder / package)


def bundle(package: Path) -> None:
    folder = package / "lib"
    for link in [file for file in folder.iterdir() if file.is_symlink()]:
        target = link.resolve().name
        link.unlink()
        link.write_text(f"INPUT({target})\n")  # A wheel cannot hold a link, and a linker reads this as one.
    binaries = [file for file in package.rglob("*") if file.is_file() and is_elf(file)]
    libraries = {name: path for binary in binaries for name, path in foreign_libraries(binary).items()}
    for name, path in libraries.items():
        binaries.append(shutil.copyfile(path, folder / private_name(name)))
        output("patchelf", "--set-soname", private_name(name), binaries[-1])
        copy_licence(path, package / "licenses")
    for binary in binaries:
        for name in libraries.keys() & output("patchelf", "--print-needed", binary).split():
            output("patchelf", "--replace-needed", name, private_name(name), binary)
        way_up = "../" * len(binary.parent.relative_to(package).parts)
        output("patchelf", "--set-rpath", f"$ORIGIN/{way_up}lib", binary)


if __name__ == "__main__":
    bundle(Path(sys.argv[1]))
