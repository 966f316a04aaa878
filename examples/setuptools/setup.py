"""Builds a HIP extension, and finds hipcc in the way that PyTorch's cpp_extension does."""

import os
import shutil
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext


def rocm_home() -> Path:
    """Returns the folder that a variable names, or else the one that the hipcc on PATH really is in."""
    named = os.environ.get("ROCM_HOME") or os.environ.get("ROCM_PATH")
    return Path(named) if named else Path(shutil.which("hipcc") or "/opt/rocm/bin/hipcc").resolve().parents[1]


class BuildWithHipcc(build_ext):
    def build_extension(self, ext: Extension) -> None:
        library = Path(self.get_ext_fullpath(ext.name))
        library.parent.mkdir(parents=True, exist_ok=True)
        hipcc = str(rocm_home() / "bin" / "hipcc")
        self.spawn([hipcc, "-O0", "-g", "-fPIC", "-shared", *ext.sources, "-o", str(library)])


setup(
    name="any-above",
    version="1.0",
    ext_modules=[Extension("any_above", ["../hip/any_above.cpp"])],
    cmdclass={"build_ext": BuildWithHipcc},
)
