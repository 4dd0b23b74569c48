"""All that a run needs to go on, in one safetensors file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from zlib import crc32

import torch
from pydantic import BaseModel
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor
from torch.optim import Optimizer

from rejoinder.store.files import CHECKPOINT, reading, replacing

Tensors = dict[str, Tensor]


class RunState(BaseModel):
    """Random numbers need no place here: each step seeds its own."""

    step: int = 0
    seconds: float = 0.0  # spent since the first step
    preparation_seconds: float = 0.0
    validation_seconds: float = 0.0  # what the first validation took, which is kept free for the last
    validations: list[float] = []  # the weighted loss per token
    stale_validations: int = 0  # since the one whose weights the run would keep
    validated_step: int = -1
    perplexity: float = 0.0  # on validation, of the weights that the run would keep
    log_bytes: int = 0  # the length of the log at this step
    base_checksum: int = 0  # adapters fit only the weights that they were trained on
    from_starter: bool = False  # whether the starter's adapters were merged into the base first
    starter_checksum: int = 312330373  # the default is that of the starter before format 4, which recorded none
    tokenizer_checksum: int | None = None


@dataclass(frozen=True)
class Checkpoint:
    state: RunState
    groups: dict[str, Tensors]  # the current weights, the best ones, the optimisers' state and the replies' codes

    def save(self, path: Path) -> None:
        flat: Tensors = {}
        for group, tensors in self.groups.items():
            flat |= {f"{group}/{name}": tensor.contiguous() for name, tensor in tensors.items()}
        state = self.state.model_dump_json()
        with replacing(path) as draft:
            draft.write_bytes(save(flat, metadata={"state": state, "checksum": _checksum(state, flat)}))

    @classmethod
    def found_in(cls, folder: Path) -> "Checkpoint | None":
        path = folder / CHECKPOINT
        return cls.load(path) if path.exists() else None

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        with reading(path, "Delete it to start this run again."), safe_open(path, framework="pt") as file:
            flat = {key: file.get_tensor(key).clone() for key in file.offset_keys()}
            metadata = file.metadata()
            if "checksum" in metadata and metadata["checksum"] != _checksum(metadata["state"], flat):  # since format 4
                raise ValueError("its checksum does not match")
            groups: dict[str, Tensors] = {}
            for key, tensor in flat.items():
                group, name = key.split("/", 1)
                groups.setdefault(group, {})[name] = tensor
            return cls(RunState.model_validate_json(metadata["state"]), groups)


def _checksum(state: str, tensors: Tensors) -> str:
    total = crc32(state.encode())
    for key, tensor in sorted(tensors.items()):
        total = crc32(key.encode(), total)
        total = crc32(tensor.cpu().flatten().view(torch.uint8).numpy().data, total)
    return str(total)


def optimiser_tensors(optimisers: Sequence[Optimizer]) -> Tensors:
    return {
        f"{number}/{index}/{name}": tensor
        for number, optimiser in enumerate(optimisers)
        for index, state in optimiser.state_dict()["state"].items()
        for name, tensor in state.items()
    }


def restore_optimisers(optimisers: Sequence[Optimizer], tensors: Tensors) -> None:
    states: list[dict[int, Tensors]] = [{} for _ in optimisers]
    for key, tensor in tensors.items():
        number, index, name = key.split("/")
        states[int(number)].setdefault(int(index), {})[name] = tensor
    for optimiser, state in zip(optimisers, states, strict=True):
        optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
