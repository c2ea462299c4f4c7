"""Copies the libraries that an installation of mip needs into its lib/mip, with their licences.

Usage: bundle_libraries.py PREFIX KIT, where KIT is the folder that install-package-kit.sh filled.

Only files that need them get a path to them, and libmip.so needs none. They are renamed, so that a Python
program that imports libmip neither gets them in place of its own nor lends its own.
"""

import json
import re
import shutil
import subprocess
import sys
from os.path import relpath
from pathlib import Path

GLIBC = re.compile(r"(lib(c|m|dl|rt|pthread|util)|ld-linux-x86-64)\.so\.\d")
NEWEST_GLIBC = 28
# `mip` opens these by name when it needs them.
ON_DEMAND = ["libunwind-x86_64.so.8", "libxlsxwriter.so.4"]
# The Debian package whose terms cover each file in KIT/debian/lib. libiberty is linked into mip.
DEBIAN = {
    "libcjson": "libcjson-dev",
    "libiberty": "libiberty-dev",
    "libxlsxwriter": "libxlsxwriter-dev",
    "libZydis": "libzydis-dev",
}


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def needs(file: Path) -> list[str]:
    return [name for name in output("patchelf", "--print-needed", file).split() if not GLIBC.fullmatch(name)]


def own_name(name: str) -> str:
    return name if name in ON_DEMAND else name.replace(".so", "-mip.so", 1)


def check_glibc(file: Path) -> None:
    for minor, symbol in re.findall(r"\*UND\*.*GLIBC_2\.(\d+)\S*\s+(\S+)", output("objdump", "-T", file)):
        if int(minor) > NEWEST_GLIBC:
            sys.exit(f"{file.name} needs glibc 2.{minor}, for {symbol}")


def point_at(file: Path, folder: Path) -> None:
    """With RPATH, which unlike RUNPATH comes before LD_LIBRARY_PATH."""
    for name in needs(file):
        output("patchelf", "--replace-needed", name, own_name(name), file)
    output("patchelf", "--force-rpath", "--set-rpath", f"$ORIGIN/{relpath(folder, file.parent)}", file)


def bundle(prefix: Path, kit: Path) -> list[Path]:
    """Returns the originals."""
    folder = prefix / "lib/bundled"
    folder.mkdir()
    users = [prefix / "bin/mip", *prefix.glob("_core.*.so")]
    wanted = ON_DEMAND + [name for user in users for name in needs(user)]
    originals: dict[str, Path] = {}
    for name in wanted:
        if name not in originals:
            originals[name] = next(p for p in (kit / "debian/lib" / name, kit / "lib" / name) if p.exists())
            wanted += needs(originals[name])
    for name, original in originals.items():
        copy = Path(shutil.copy(original, folder / own_name(name)))
        output("strip", "--strip-unneeded", copy)
        output("patchelf", "--set-soname", copy.name, copy)
        users.append(copy)
    for user in users:
        point_at(user, folder)
    for file in [*users, prefix / "lib/libmip.so", *prefix.glob("libexec/mip/mip-demo*")]:
        check_glibc(file)
    return list(originals.values())


def add_debian_licence(package: str, folder: Path) -> str:
    terms = Path("/usr/share/doc", package, "copyright")
    name, version = output("dpkg-query", "-W", "-f", "${source:Package} ${source:Version}", package).split()
    (folder / name).mkdir(exist_ok=True)
    for file in [terms, *re.findall(r"/usr/share/common-licenses/[\w.-]*\w", terms.read_text())]:
        shutil.copy(file, folder / name)
    return f"{name} {version}, from Debian"


def add_conda_licence(original: Path, kit: Path, folder: Path) -> str:
    packages = (json.loads(file.read_text()) for file in kit.glob("conda-meta/*.json"))
    package = next(p for p in packages if str(original.relative_to(kit)) in p["files"])
    terms = Path(package["extracted_package_dir"], "info/licenses")
    shutil.copytree(terms, folder / package["name"], dirs_exist_ok=True)
    # Those may only point at the terms, and the LGPL 3 is an addition to the GPL 3.
    more = [kit / file for file in package["files"] if re.search(r"/LICEN[CS]E[^/]*$", file)]
    for file in more + [Path("/usr/share/common-licenses/GPL-3")] * ("LGPL-3" in package["license"]):
        shutil.copy(file, folder / package["name"])
    return f"{package['name']} {package['version']} ({package['license']}), from conda-forge"


def add_licences(originals: list[Path], kit: Path, folder: Path) -> None:
    folder.mkdir()
    lines = []
    for original in [*originals, kit / "debian/lib/libiberty.a"]:
        if original.is_relative_to(kit / "debian"):
            origin = add_debian_licence(DEBIAN[original.name.partition(".")[0]], folder)
        else:
            origin = add_conda_licence(original, kit, folder)
        lines.append(f"{own_name(original.name)}: {origin}\n")
    lines.append(f"Zycore's headers: {add_debian_licence('libzycore-dev', folder)}\n")
    heading = (
        "mip comes with these. Their distributors have the source; a file in lib/bundled may be replaced.\n\n"
    )
    (folder / "README").write_text(heading + "".join(sorted(lines)))


def main() -> None:
    prefix, kit = map(Path, sys.argv[1:])
    add_licences(bundle(prefix, kit), kit, prefix / "share/doc/mip/licenses")


if __name__ == "__main__":
    main()
