"""A model's stored layers, added to a graph by name."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from rejoinder.engine import int8
from rejoinder.engine.graph import Graph, Value


@dataclass(frozen=True)
class Layers:
    weight: Callable[[str], np.ndarray]
    rounded: bool  # otherwise the large products are in fp32 too
    rotated: bool  # for a pretrained model, whose activations have outliers
    graph: Graph = field(default_factory=Graph)

    def large(self, rows: Value, weight: np.ndarray, has_outliers: bool = True) -> Value:
        if not self.rounded:
            return self.graph("MatMul", rows, weight.T)
        return int8.product(self.graph, rows, weight, self.rotated and has_outliers)

    def linear(self, rows: Value, name: str) -> Value:
        product = self.graph("MatMul", rows, self.weight(f"{name}.weight").T)
        return self.graph("Add", product, self.weight(f"{name}.bias"))

    def norm(self, rows: Value, name: str) -> Value:
        return self.graph("LayerNormalization", rows, self.weight(f"{name}.weight"), self.weight(f"{name}.bias"))

    def norm_linear(self, rows: Value, name: str) -> Value:
        return self.linear(self.norm(rows, f"{name}.0"), f"{name}.1")

    def activation(self, rows: Value) -> Value:
        return self.graph("Gelu", rows, approximate="tanh")
