"""A safetensors file, read a tensor at a time and without torch."""

from pathlib import Path

import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16)
import numpy as np
from safetensors import safe_open

from rejoinder.store.files import reading


class WeightsFile:
    def __init__(self, path: Path) -> None:
        with reading(path), safe_open(path, framework="numpy") as file:
            self.path, self.names, self._aliases = path, set(file.keys()), file.metadata() or {}  # of tied weights

    def __call__(self, name: str) -> np.ndarray:
        """Real numbers come as fp32. The file is mapped anew each time, so that it never counts as memory in use."""
        with reading(self.path), safe_open(self.path, framework="numpy") as file:
            array = file.get_tensor(name if name in self.names else self._aliases.get(name, name))
        return array if array.dtype.kind in "biu" else array.astype(np.float32, copy=False)


def steady_product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Summed in fp64. In fp32 the last digit depends on BLAS's threads and kernel, which int8 would magnify."""
    return (left.astype(np.float64) @ right.astype(np.float64)).astype(np.float32)
