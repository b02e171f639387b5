"""Fills a folder with a release: the binaries that it is given, the templates, the RBAC and their checksums."""

import argparse
import hashlib
import json
import shutil
import stat
import sys
import tarfile
import zipfile
from collections import OrderedDict
from pathlib import Path

from samcli.yamlhelper import yaml_dump

import templates
from templates import INFRA

PROGRAMS = ["undrift", "undrift-lambda", "undrift-sandbox"]
# An ELF header's e_machine.
MACHINES = {b"\x3e\x00": "x86_64", b"\xb7\x00": "arm64"}


def architecture_of(bootstrap: Path) -> str:
    with bootstrap.open("rb") as file:
        header = file.read(20)
    if not header.startswith(b"\x7fELF") or header[18:] not in MACHINES:
        sys.exit(f"error: {bootstrap} is not a Linux program for x86_64 or arm64; `make build` makes one")
    return MACHINES[header[18:]]


def write_zip(path: Path, bootstrap: Path) -> None:
    entry = zipfile.ZipInfo("bootstrap")
    entry.external_attr = (stat.S_IFREG | 0o755) << 16
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(entry, bootstrap.read_bytes(), zipfile.ZIP_DEFLATED)


def write_archive(folder: Path, name: str, programs: Path) -> None:
    def ownerless(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        return entry

    with tarfile.open(folder / f"{name}.tar.gz", "w:gz", compresslevel=6, dereference=True) as archive:
        for file in [*(programs / program for program in PROGRAMS), INFRA.parent / "LICENSE"]:
            archive.add(file, f"{name}/{file.name}", filter=ownerless)


def write_templates(folder: Path, version: str, architectures: list[str]) -> None:
    source = templates.read("template.yaml")
    made = {f"sam-{it}.yaml": templates.for_sam(source, version, it) for it in architectures}
    made["cloudformation.yaml"] = templates.for_cloudformation(source, version)
    for name, template in made.items():
        # A plain dict's keys would be sorted.
        text = yaml_dump(json.loads(json.dumps(template), object_pairs_hook=OrderedDict))
        (folder / name).write_text(f"# Generated for undrift {version} from infra/.\n{text}")
    for name in [*templates.nested_files(source).values(), "forwarder.yaml"]:
        shutil.copy(INFRA / name, folder)


def write_checksums(folder: Path) -> None:
    lines = [f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}\n" for file in sorted(folder.iterdir())]
    (folder / "SHA256SUMS").write_text("".join(lines))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, required=True, help="a folder that does not exist yet")
    parser.add_argument("--version", required=True)
    parser.add_argument("--bootstraps", type=Path, nargs="+", required=True, help="one for each architecture")
    parser.add_argument("--programs", type=Path, required=True, help=f"the folder of {', '.join(PROGRAMS)}")
    parser.add_argument("--platform", required=True, help="the target that those were built for")
    given = parser.parse_args()

    bootstraps = {architecture_of(it): it for it in given.bootstraps}
    given.output.mkdir()
    for architecture, bootstrap in bootstraps.items():
        write_zip(given.output / templates.zip_name(given.version, architecture), bootstrap)
    write_archive(given.output, f"undrift-{given.version}-{given.platform}", given.programs)
    write_templates(given.output, given.version, list(bootstraps))
    for file in INFRA.glob("rbac*.yaml"):
        shutil.copy(file, given.output)
    write_checksums(given.output)


if __name__ == "__main__":
    main()
