"""A bundled model's 8-bit graphs are kept on disk, so that only its first start has to make them."""

import shutil
from collections.abc import Callable
from pathlib import Path
from zlib import crc32

from filelock import FileLock


def prepared_folder(cache: Path, write: Callable[[Path], None]) -> Path:
    """Return the folder that `write` has filled, now or in an earlier run. `cache` is named after the model's weights.

    What other weights or another version of the engine left beside it is removed, since each can take over a gigabyte.
    """
    folder = cache.with_name(f"{cache.name}-{_engine_checksum():08x}")
    if folder.is_dir():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.parent / "lock"):
        if folder.is_dir():  # another process was quicker
            return folder
        for stale in folder.parent.glob("*/"):
            shutil.rmtree(stale, ignore_errors=True)
        draft = folder.with_name("partial")
        draft.mkdir()
        try:
            write(draft)
            draft.rename(folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    return folder


def _engine_checksum() -> int:
    """Return a checksum of this package's source, which decides what the graphs are."""
    return crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))
