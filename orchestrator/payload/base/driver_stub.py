"""A libcuda that has the driver's symbols and does nothing, for linking and loading where there is no driver."""

from __future__ import annotations

import os
import re
import subprocess
from pathlib import Path

from ..records.spec import Tools


def provide_driver_stub(stub: Path, tools: Tools) -> None:
    """Make `stub` a link to the toolkit's stub, or else generate one from the toolkit's headers."""
    stub.parent.mkdir(parents=True, exist_ok=True)
    for folder in tools.library_dirs:
        shipped = os.path.join(folder, "stubs/libcuda.so")
        if os.path.exists(shipped):
            stub.symlink_to(shipped)
            return
    headers = [
        Path(folder, name)
        for folder in tools.include_dirs
        for name in ("cuda.h", "cudaGL.h", "cudaProfiler.h")
    ]
    text = "".join(header.read_text(errors="replace") for header in headers if header.exists())
    names = {name + end for name in re.findall(r"\bcu[A-Z]\w+", text) for end in ("", "_ptds", "_ptsz")}
    # 34 is CUDA_ERROR_STUB_LIBRARY.
    source = "static int no_driver(void) { return 34; }\n" + "".join(
        f'int {name}(void) __attribute__((alias("no_driver")));\n' for name in sorted(names)
    )
    command = [tools.cc, "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-x", "c", "-", "-o", str(stub)]
    subprocess.run(command, input=source.encode(), check=True)
