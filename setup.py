"""Lists the packages, and compiles each module that has a `.pxd` of C types beside it.

The rest of the configuration is in pyproject.toml. `proto/build.py` decides at run time what is loaded.
"""

import multiprocessing
import os
import shutil
import sys
import zlib
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext

FOLDERS = ("agents", "allocator", "bench", "proto")
TYPES = sorted(path for folder in FOLDERS for path in Path(folder).rglob("*.pxd"))
INLINE = ("prefetch",)
SOURCES = [*TYPES, *(path.with_suffix(".py") for path in TYPES)]
STAMP = Path("proto", "compiled-from.txt")

# Ties in the fair order depend on exact floats, so multiplying and adding must not be fused.
FLAGS = [] if sys.platform == "win32" else ["-O2", "-g0", "-w", "-fno-plt", "-ffp-contract=off"]
DIRECTIVES = {
    "language_level": 3,
    "annotation_typing": False,  # Annotations are for mypy. They would become checks at run time.
    "auto_pickle": False,
    "binding": False,
    "cdivision": True,
}


class Compile(build_ext):
    """All or nothing: the stamp is written only once every module has compiled."""

    def run(self):
        stamps = [Path(self.build_lib, "apportion", STAMP), *([STAMP] if self.inplace else [])]
        for stamp in stamps:
            stamp.unlink(missing_ok=True)
        try:
            super().run()
        except Exception as error:
            self.warn(f"the cycle is not compiled, and will run as plain Python: {error}")
            for extension in self.extensions:
                extension.optional = True
            return
        lines = "".join(f"{zlib.crc32(path.read_bytes())} {path.as_posix()}\n" for path in SOURCES)
        for stamp in stamps:
            stamp.write_text(f"{EXTENSION_SUFFIXES[0]}\n{lines}", encoding="utf-8")

    def build_extensions(self):
        from Cython.Build import cythonize

        # Cython cannot see `package-dir`, so `cimport` needs a tree that is laid out as it is installed.
        tree = Path(self.build_temp, "source")
        for path in (*SOURCES, *(folder / "__init__.py" for types in TYPES for folder in types.parents)):
            copy = tree / "apportion" / path
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, copy) if path.exists() else copy.touch()
        (probe := tree / "probe.c").write_text("#include <Python.h>\n", encoding="utf-8")
        self.compiler.compile([str(probe)], self.build_temp)  # Fails at once where nothing can be compiled.

        self.parallel = os.cpu_count()
        # Any other way of starting Cython's workers would run this file again in each.
        workers = self.parallel if multiprocessing.get_start_method() == "fork" else 0
        staged = [
            Extension(each.name, [str(tree / "apportion" / each.sources[0])]) for each in self.extensions
        ]
        translated = cythonize(
            staged, include_path=[str(tree)], compiler_directives=DIRECTIVES, quiet=True, nthreads=workers
        )
        sources = {each.name: each.sources for each in translated}
        for extension in self.extensions:
            extension.sources = sources[extension.name]
        super().build_extensions()


def extension_for(types):
    name = ".".join(("apportion", *types.with_suffix("").parts))
    return Extension(name, [types.with_suffix(".py").as_posix()], extra_compile_args=FLAGS)


setup(
    packages=[f"apportion.{name}" for name in find_packages(include=[f"{folder}*" for folder in FOLDERS])],
    ext_modules=[]
    if os.environ.get("APPORTION_PLAIN")
    else [extension_for(path) for path in TYPES if path.stem not in INLINE],
    cmdclass={"build_ext": Compile},
)
