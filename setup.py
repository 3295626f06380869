"""The compiled modules. Everything else about the package is in pyproject.toml."""

import os
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

OLDEST_NUMPY = "NPY_2_0_API_VERSION"
DIRECTIVES = {"language_level": 3, "auto_pickle": False, "cdivision": True, "annotation_typing": False}
# Vectors for loops that choose or take roots, and no fused products, whose rounding would depend on the processor.
FLAGS = [] if os.name == "nt" else ["-O3", "-fno-trapping-math", "-fno-math-errno", "-ffp-contract=off"]

extensions = [
    Extension(
        ".".join(path.with_suffix("").parts),
        [path.as_posix()],
        include_dirs=[numpy.get_include(), path.parent.as_posix()],
        depends=[header.as_posix() for header in path.parent.glob("*.h")],
        extra_compile_args=FLAGS,
        define_macros=[("NPY_NO_DEPRECATED_API", OLDEST_NUMPY), ("NPY_TARGET_VERSION", OLDEST_NUMPY)],
    )
    for path in sorted(Path("arrayx").rglob("*.pyx"))
]
generated = (
    f"build/numpy-{numpy.__version__}"  # C that is made for one NumPy may not compile against an older one
)
setup(
    ext_modules=cythonize(extensions, build_dir=generated, compiler_directives=DIRECTIVES),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
