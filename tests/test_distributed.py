"""Two CPU processes on loopback, and what a GPU needs of a step."""

import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import torch
from gradients import gradients
from safetensors.torch import load_file
from threadpoolctl import threadpool_limits
from toys import NETWORKS, TOY, batch_of, random_system, toy_options, train_toy

from rejoinder import Responder
from rejoinder.readers.corpus import load_corpus
from rejoinder.recipes.loading import load_recipe
from rejoinder.training.codes import assign_codes
from rejoinder.training.monitor import Tally
from rejoinder.training.preparation import as_learned
from rejoinder.training.trainer import Stepper

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
TORCHRUN += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
LOOPBACK = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo", "CUDA_VISIBLE_DEVICES": ""}


def test_two_processes_find_the_gradients_of_one_with_the_whole_batch(tmp_path):
    subprocess.run(
        [*TORCHRUN, Path(__file__).with_name("gradients.py"), tmp_path], env=LOOPBACK, check=True, timeout=300
    )
    alone = gradients()
    for rank in range(2):
        torch.testing.assert_close(torch.load(tmp_path / f"{rank}.pt"), alone, atol=1e-6, rtol=1e-3)


def test_one_process_writes_and_the_run_resumes_after_the_other_is_killed(tmp_path, log):
    settings, folder = {"training.steps": 60, "training.checkpoint_seconds": 0.1}, tmp_path / "two"
    command = [*TORCHRUN, "-m", "rejoinder", "train", log, "--recipe=tiny", "--out", folder, *toy_options(settings)]

    def wait_for(name):
        while launcher.poll() is None and not (folder / name).exists():
            time.sleep(0.01)

    with subprocess.Popen(command, env=LOOPBACK, stderr=subprocess.DEVNULL) as launcher:
        wait_for("training/run.json")
        workers = {child.environ()["RANK"]: child for child in psutil.Process(launcher.pid).children()}
        wait_for("training/checkpoint.safetensors")
        workers["1"].suspend()  # at once, or so short a run could end first
        writers = {rank for rank, worker in workers.items() if str(folder) in str(worker.open_files())}
        workers["1"].kill()
    assert launcher.returncode and writers == {"0"} and not (folder / "model.safetensors").exists()
    said = subprocess.run(command, env=LOOPBACK, check=True, capture_output=True, text=True, timeout=300).stderr
    assert said.count("Resuming at step") == said.count("Saved") == 1 and Responder.load(folder).suggest("Hello")
    train_toy(log, tmp_path / "one", settings=settings)
    ours, theirs = (load_file(tmp_path / name / "model.safetensors") for name in ("two", "one"))
    torch.testing.assert_close(
        ours["backbone.network.lm_head.weight"], theirs["backbone.network.lm_head.weight"], atol=0.02, rtol=0
    )


def test_the_codes_do_not_depend_on_the_number_of_threads(log):
    """torchrun gives each process one thread, and a run by itself takes all."""
    corpus, _ = as_learned(load_corpus([log], [], [], 0), load_recipe("tiny"))
    system, found = random_system("tiny"), []
    for threads in (1, 2):
        with threadpool_limits(threads):
            found.append([assign_codes(corpus, system, seed) for seed in range(3)])
    torch.testing.assert_close(*found)


@pytest.mark.parametrize("recipe", [name for name in NETWORKS if not load_recipe(name).has_acts])
def test_a_step_never_reads_a_value_from_its_device(recipe, monkeypatch):
    """Tensors on the meta device have no values, so any attempt raises."""
    system, batch = random_system(recipe), batch_of([([0, 5, 3], [7, 8, 1]), ([0, 3], [9, 1])]).to(torch.device("meta"))
    stepper = Stepper(system.to("meta"), load_recipe(recipe, TOY))
    monkeypatch.setattr(sys.modules["torch.optim.adam"], "_device_dtype_check_for_fused", lambda _: None)
    losses, is_finite = stepper.backward(batch, progress=0.5)
    stepper.update(losses, is_finite, step=0, progress=0.5)
    Tally().add(losses, batch)
    assert {weight.grad.device.type for weight in system.parameters() if weight.grad is not None} == {"meta"}
    with pytest.raises(RuntimeError, match="meta"):
        bool(is_finite)
