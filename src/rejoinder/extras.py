"""The optional parts of the install, and the message for a feature whose part is missing."""

from collections.abc import Iterator
from contextlib import contextmanager

from rejoinder.errors import RejoinderError

# The extra in pyproject.toml that brings each package.
_EXTRAS = {
    **dict.fromkeys(["accelerate", "peft", "sklearn", "threadpoolctl", "torch", "transformers"], "train"),
    **dict.fromkeys(["matplotlib", "pooch"], "research"),
}


@contextmanager
def needing_extra(feature: str, extra: str = "", otherwise: str = "") -> Iterator[None]:
    """Turn a failed import of an optional package into an error that names the line to run.

    `extra` is the one that the feature needs, if that is more than the missing package's own.
    `otherwise` is a sentence about a way that needs no extra.
    """
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in _EXTRAS:
            raise
        line = f'pip install -c constraints.txt ".[{extra or _EXTRAS[error.name]}]"'
        advice = f"{feature} needs {error.name}, which is not installed. In Rejoinder's clone, run: {line}"
        raise RejoinderError(f"{advice}\n{otherwise}".rstrip()) from None
