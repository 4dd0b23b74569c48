"""A safetensors file, read a tensor at a time and without torch."""

from contextlib import suppress
from pathlib import Path

import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16)
import numpy as np
from safetensors import safe_open

from rejoinder.store.files import reading, wrap_load_errors


class WeightsFile:
    def __init__(self, path: Path) -> None:
        with reading(path):
            self.path = path
            self._inode = path.stat().st_ino
            self._first_mapping = safe_open(path, framework="numpy")
            self.names = set(self._first_mapping.keys())
            self._aliases = self._first_mapping.metadata() or {}  # a tied weight is stored under only one of its names

    def __call__(self, name: str) -> np.ndarray:
        """Read one tensor. Real numbers come as fp32."""
        stored_name = name if name in self.names else self._aliases.get(name, name)
        with wrap_load_errors(str(self.path)):
            array = self._mapped().get_tensor(stored_name)
        return array if array.dtype.kind in "biu" else array.astype(np.float32, copy=False)

    def _mapped(self) -> safe_open:
        """Map the file anew, so that it never counts as memory in use. If it was replaced, the first mapping serves."""
        with suppress(FileNotFoundError):
            fresh = safe_open(self.path, framework="numpy")
            if self.path.stat().st_ino == self._inode:
                return fresh
        return self._first_mapping


def matmul_fp64(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Sum in fp64. In fp32 the last digit depends on BLAS's threads and kernel, which int8 would magnify."""
    return (left.astype(np.float64) @ right.astype(np.float64)).astype(np.float32)
