"""The settings that keep our dependencies from reporting usage. ONNX Runtime is never really started without them."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

AT_IMPORT = """
import os, sys

class Watcher:
    def find_spec(self, name, *_):
        if name == "onnxruntime":
            print(os.environ.get("ORT_DISABLE_TELEMETRY"), os.environ.get("HF_HUB_DISABLE_TELEMETRY"))
            sys.exit()

sys.meta_path.insert(0, Watcher())
"""
IMPORTED_EARLIER = """
import sys
from unittest.mock import Mock
from huggingface_hub import constants

onnxruntime = sys.modules["onnxruntime"] = Mock(spec=["disable_telemetry_events"])
print(constants.HF_HUB_DISABLE_TELEMETRY)
import rejoinder
print(constants.HF_HUB_DISABLE_TELEMETRY, onnxruntime.disable_telemetry_events.called)
"""


def printed_by(program):
    environment = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name and "TRACK" not in name}
    command = [sys.executable, "-c", program]
    root = Path(__file__).parents[1]
    return subprocess.run(command, env=environment, cwd=root, check=True, capture_output=True, text=True).stdout.split()


@pytest.mark.parametrize("imports", ["rejoinder.engine.onnx_graph", "benchmarks, onnxruntime"])
def test_telemetry_is_off_by_the_time_onnx_runtime_is_imported(imports):
    assert printed_by(f"{AT_IMPORT}\nimport {imports}") == ["1", "1"]


def test_telemetry_is_turned_off_in_libraries_that_a_program_imported_first():
    assert printed_by(IMPORTED_EARLIER) == ["False", "True", "True"]
