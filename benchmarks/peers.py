"""General engines on the same backbone. They only write the candidates: none scores them or chooses among them."""

import json
import shutil
import subprocess
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast

from benchmarks.timing import Run, thread_counts
from benchmarks.workload import CANDIDATES, REPLY_TOKENS, Workload

_LLAMA_BENCH = "llama-batched-bench"
_LLAMA_CONTEXT = 512  # tokens
_LLAMA_TRIES = 20  # it sometimes exits before its logging thread has printed the result


class PeerUnavailable(Exception):
    """A peer cannot take part, for the reason that the message gives."""


def export(work: Workload, folder: Path) -> None:
    """Save the backbone as a stock transformers model, from which each peer converts."""
    work.network.save_pretrained(folder)
    tokenizer = work.model.tokenizer.tokenizer
    start = tokenizer.id_to_token(work.model.tokenizer.marks.start)
    end = tokenizer.id_to_token(work.model.tokenizer.marks.end)
    stock = PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token=start, eos_token=end, unk_token=start)
    stock.save_pretrained(folder)


def transformers_generate(work: Workload, folder: Path) -> dict[str, Run]:
    def run(network: torch.nn.Module, threads: int, number: int) -> None:
        torch.set_num_threads(threads)
        written = network.generate(
            torch.tensor([work.context(number)]),
            do_sample=True,
            top_k=work.settings.top_k,
            temperature=work.settings.temperature,
            num_return_sequences=CANDIDATES,
            min_new_tokens=REPLY_TOKENS,
            max_new_tokens=REPLY_TOKENS,
        )
        assert written.shape == (CANDIDATES, work.context_tokens + REPLY_TOKENS)

    dtypes = ["float32"]
    if any(is_present for name, is_present in torch.cpu.get_capabilities().items() if "bf16" in name):
        dtypes.append("bfloat16")
    networks = {dtype: AutoModelForCausalLM.from_pretrained(folder, dtype=dtype) for dtype in dtypes}
    return {
        f"transformers `generate`, {dtype}, threads: {threads}": partial(run, network, threads)
        for dtype, network in networks.items()
        for threads in thread_counts()
    }


def ctranslate2_int8(work: Workload, folder: Path) -> dict[str, Run]:
    ctranslate2 = _import_peer("ctranslate2")

    def run(generator: Any, number: int) -> None:
        (result,) = generator.generate_batch(
            [list(map(work.model.tokenizer.tokenizer.id_to_token, work.context(number)))],
            num_hypotheses=CANDIDATES,
            sampling_topk=work.settings.top_k,
            sampling_temperature=work.settings.temperature,
            min_length=REPLY_TOKENS,
            max_length=REPLY_TOKENS,
            include_prompt_in_result=False,  # which reads the prompt in one pass
        )
        assert list(map(len, result.sequences_ids)) == [REPLY_TOKENS] * CANDIDATES

    converter = ctranslate2.converters.TransformersConverter(str(folder))
    converted = converter.convert(str(folder / "ct2"), quantization="int8")
    variants: dict[str, Run] = {}
    for threads in thread_counts():
        generator = ctranslate2.Generator(converted, compute_type="int8", intra_threads=threads)
        variants[f"CTranslate2, int8, threads: {threads}"] = partial(run, generator)
    return variants


def llama_cpp(work: Workload, folder: Path) -> dict[str, Run]:
    """It is timed by its own benchmark, which shares the prompt, and leaves out loading and sampling."""
    if not shutil.which(_LLAMA_BENCH):
        raise PeerUnavailable(f"{_LLAMA_BENCH} is not on the PATH")
    if work.model.config.architecture["model_type"] != "llama":
        raise PeerUnavailable("the backbone is not a Llama")
    path = folder / "q8.gguf"
    _write_gguf(work, path)

    def run(threads: int, flash: str, _number: int) -> float:
        sizes = f"-npp {work.context_tokens} -ntg {REPLY_TOKENS - 1} -npl {CANDIDATES} -c {_LLAMA_CONTEXT}"
        options = f"-pps -kvu --output-format jsonl {sizes} -t {threads} -fa {flash}"
        command = [_LLAMA_BENCH, "-m", str(path), *options.split()]
        for _ in range(_LLAMA_TRIES):
            output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
            if "}" in output:
                return json.loads(output[output.rindex("{") :])["t"]
        raise PeerUnavailable(f"{_LLAMA_BENCH} prints no result")

    return {
        f"llama.cpp, Q8_0, flash attention {flash}, threads: {threads}": partial(run, threads, flash)
        for threads in thread_counts()
        for flash in ("on", "off")
    }


# Each function returns the peer's variants by name, given the folder that `export` filled.
PEERS = {"transformers": transformers_generate, "CTranslate2": ctranslate2_int8, "llama.cpp": llama_cpp}


def _import_peer(package: str) -> ModuleType:
    try:
        return import_module(package)
    except ModuleNotFoundError as error:
        raise PeerUnavailable(f"{error.name} is not installed") from error


def _write_gguf(work: Workload, path: Path) -> None:
    """The file is only fit for timing: it has no vocabulary, and its rotary pairs are in transformers' order."""
    gguf = _import_peer("gguf")
    shape = work.model.config.architecture
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(shape["vocab_size"])
    writer.add_context_length(_LLAMA_CONTEXT)
    writer.add_embedding_length(shape["hidden_size"])
    writer.add_block_count(shape["num_hidden_layers"])
    writer.add_feed_forward_length(shape["intermediate_size"])
    writer.add_head_count(shape["num_attention_heads"])
    writer.add_head_count_kv(shape["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(shape["rms_norm_eps"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, shape["num_hidden_layers"])
    for name, weight in work.network.named_parameters():
        dtype = gguf.GGMLQuantizationType.Q8_0 if weight.ndim == 2 else gguf.GGMLQuantizationType.F32
        quantised = gguf.quantize(np.asarray(weight.detach()), dtype)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), quantised, raw_dtype=dtype)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
