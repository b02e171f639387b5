"""Fails if a crate that `cargo package` left in the given folder embeds a file that it does not hold."""

import posixpath
import re
import sys
import tarfile
from collections.abc import Iterator
from pathlib import Path

EMBEDDED = re.compile(r'(?:\binclude(?:_str|_bytes)?!\(|#\[path =)\s*(?:"([^"]*)")?')


def faults(crate: Path) -> Iterator[str]:
    with tarfile.open(crate) as archive:
        files = {entry.name: file.read() for entry in archive if (file := archive.extractfile(entry))}
    for name in [name for name in files if name.endswith(".rs")]:
        for path in EMBEDDED.findall(files[name].decode()):
            if posixpath.normpath(posixpath.join(posixpath.dirname(name), path)) not in files:
                yield f"error: {name} embeds {path or 'a computed path'}, which is not in its package; link it in"


if __name__ == "__main__":
    crates = sorted(Path(sys.argv[1]).glob("*.crate"))
    if not crates:
        sys.exit(f"error: there is no crate in {sys.argv[1]}")
    sys.exit("\n".join(fault for crate in crates for fault in faults(crate)) or 0)
