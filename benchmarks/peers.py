"""General engines on the same backbone. They only write the candidates: none scores them or chooses among them."""

import json
import shutil
import subprocess
from functools import partial
from pathlib import Path

import ctranslate2
import gguf
import numpy as np
import torch
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast

from benchmarks.timing import Run, thread_counts
from benchmarks.workload import CANDIDATES, CONTEXT_TOKENS, REPLY_TOKENS, Workload

_LLAMA_BENCH = "llama-batched-bench"


def export(work: Workload, folder: Path) -> None:
    """The backbone as a stock transformers model, from which each peer converts."""
    tokenizer, marks = work.model.tokenizer.tokenizer, work.model.tokenizer.marks
    work.model.system.get_submodule("backbone.network").save_pretrained(folder)
    start, end = map(tokenizer.id_to_token, (marks.start, marks.end))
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
        assert written.shape == (CANDIDATES, CONTEXT_TOKENS + REPLY_TOKENS)

    has_bf16 = any(value for key, value in torch.cpu.get_capabilities().items() if "bf16" in key)
    networks = {
        kind: AutoModelForCausalLM.from_pretrained(folder, dtype=kind) for kind in ["float32"] + ["bfloat16"] * has_bf16
    }
    return {
        f"transformers `generate`, {kind}, threads: {threads}": partial(run, network, threads)
        for kind, network in networks.items()
        for threads in thread_counts()
    }


def ctranslate2_int8(work: Workload, folder: Path) -> dict[str, Run]:
    def run(generator: ctranslate2.Generator, number: int) -> None:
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

    converted = ctranslate2.converters.TransformersConverter(str(folder)).convert(
        str(folder / "ct2"), quantization="int8"
    )
    return {
        f"CTranslate2, int8, threads: {threads}": partial(
            run, ctranslate2.Generator(converted, compute_type="int8", intra_threads=threads)
        )
        for threads in thread_counts()
    }


def llama_cpp(work: Workload, folder: Path) -> dict[str, Run]:
    """By its own benchmark, which shares the prompt, and leaves out loading and sampling. Empty if not installed."""

    def run(threads: int, flash: str, _number: int) -> float:
        sizes = f"-npp {CONTEXT_TOKENS} -ntg {REPLY_TOKENS - 1} -npl {CANDIDATES} -c 512 -t {threads} -fa {flash}"
        command = [_LLAMA_BENCH, "-m", str(path), "-pps", "-kvu", "--output-format", "jsonl", *sizes.split()]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        return json.loads(output[output.rindex("{") :])["t"]

    if not shutil.which(_LLAMA_BENCH) or work.model.config.architecture["model_type"] != "llama":
        return {}
    _write_gguf(work, path := folder / "q8.gguf")
    return {
        f"llama.cpp, Q8_0, flash attention {flash}, threads: {threads}": partial(run, threads, flash)
        for threads in thread_counts()
        for flash in ("on", "off")
    }


def _write_gguf(work: Workload, path: Path) -> None:
    """For timing only: it has no vocabulary, and its rotary pairs are in transformers' order."""
    shape, writer = work.model.config.architecture, gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(shape["vocab_size"])
    writer.add_context_length(512)
    writer.add_embedding_length(shape["hidden_size"])
    writer.add_block_count(shape["num_hidden_layers"])
    writer.add_feed_forward_length(shape["intermediate_size"])
    writer.add_head_count(shape["num_attention_heads"])
    writer.add_head_count_kv(shape["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(shape["rms_norm_eps"])
    names, kind = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, shape["num_hidden_layers"]), gguf.GGMLQuantizationType
    for name, weight in work.model.system.get_submodule("backbone.network").named_parameters():
        stored = kind.Q8_0 if weight.ndim == 2 else kind.F32
        rounded = gguf.quantize(np.asarray(weight.detach()), stored)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), rounded, raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
