"""The server while it is busy, and while its model is replaced."""

import asyncio
import shutil
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import httpx
import pytest
from toys import messages, serving, write_log

import rejoinder
from rejoinder import Responder
from rejoinder.server import batching
from rejoinder.server.batching import Batcher
from rejoinder.server.metrics import Metrics, counter_total
from rejoinder.server.reloading import Reloader
from rejoinder.server.service import Service
from rejoinder.store.config import read_config
from rejoinder.suggest.types import Request

REFUND = messages("I want a refund for my lamp.")


def recorded(responder, monkeypatch, seconds=0.0):
    """The questions that the responder is asked, in order.

    The queue gets a clock that stands still, except that a question for the network moves it on by `seconds`.
    """
    asked = []
    finish = responder.finish
    clock = SimpleNamespace(now=0.0)

    def record(questions):
        asked.extend(questions)
        if questions[0].settings.scoring:
            clock.now += seconds
        return finish(questions)

    monkeypatch.setattr(batching, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(responder, "finish", record)
    responder.workers = 1
    return asked


def test_the_memory_answers_alone_only_while_the_queue_is_long(trained, monkeypatch):
    responder = Responder.load(trained("pretrained"), {"reply.scoring": True, "reply.writing": False})
    dialogue = responder.with_sides(REFUND)
    asked = recorded(responder, monkeypatch, seconds=0.25)
    metrics = Metrics()
    batcher = Batcher(responder, metrics, patience=1.0)

    async def crowd(count):
        return await asyncio.gather(*(batcher.answer(dialogue, Request(always=True)) for _ in range(count)))

    for count in (1, 12, 1):
        assert all(asyncio.run(crowd(count)))
    with_network = [question.settings.scoring for question in asked]
    # Of the twelve, only the last four fit into the second that it may take.
    assert with_network == [True] + [False] * 8 + [True] * 4 + [True]
    assert counter_total(metrics.memory_alone) == with_network.count(False)


def test_completions_go_first_and_a_new_list_holds_up_nobody(trained, monkeypatch):
    responder = Responder.load(trained("pretrained"), {"reply.writing": False})
    dialogue = responder.with_sides(REFUND)
    asked = recorded(responder, monkeypatch)
    gate = threading.Event()
    prepared = []
    usable = responder._usable

    def usable_once_released(*arguments):
        prepared.append(arguments)
        assert gate.wait(60)
        return usable(*arguments)

    monkeypatch.setattr(responder, "_usable", usable_once_released)

    async def crowd():
        batcher = Batcher(responder, Metrics())
        gone, *listed = (asyncio.create_task(batcher.answer(dialogue, Request(approved=["A."]))) for _ in range(3))
        await asyncio.gather(*(batcher.answer(dialogue, Request(prefix=prefix)) for prefix in ("", "", "Of c")))
        assert not any(task.done() for task in listed)
        gone.cancel()
        gate.set()
        return [*await asyncio.gather(*listed), await batcher.answer(dialogue, Request(approved=["A."]))]

    assert [answer[0].text for answer in asyncio.run(crowd())] == ["A."] * 3 and len(prepared) == 1
    assert [question.request.prefix for question in asked[:3]] == ["Of c", "", ""]


def train_to_say(reply, folder):
    log = write_log(folder.parent / "log.jsonl", [messages(f"I want a refund for lamp {n}.", reply) for n in range(30)])
    rejoinder.train(log, folder, recipe="instant", quiet=True, overwrite=True)


def test_a_retrained_model_is_taken_up_without_a_failed_request(tmp_path):
    folder = tmp_path / "model"
    train_to_say("It is refunded.", folder)
    with serving("--model", folder) as running, httpx.Client(base_url=running.url, trust_env=False, timeout=60) as http:

        def ask():
            response = http.post("/v1/suggest", json={"messages": REFUND, "always": True})
            return response.json()["replies"][0]["text"]

        def ask_until_changed():
            for _ in range(3000):
                reply = ask()
                if reply != "It is refunded.":
                    break
                time.sleep(0.02)
            return reply

        assert ask() == "It is refunded."
        with ThreadPoolExecutor(3) as callers:
            asking = [callers.submit(ask_until_changed) for _ in range(3)]
            train_to_say("We give no refunds.", folder)
        assert [each.result() for each in asking] == ["We give no refunds."] * 3
        assert 'rejoinder_reloads_total{result="loaded"} 1.0' in http.get("/metrics").text


@pytest.fixture
def watched(tmp_path, trained):
    """A served link to a model with a network, and a function that lets it notice changes and tells if it reloaded."""
    link = tmp_path / "current"
    link.symlink_to(shutil.copytree(trained("pretrained"), tmp_path / "first"))
    reloader = Reloader(link, lambda: Responder.load(link))
    service = Service(Responder.load(link), "toy")

    def reloads():
        before = weakref.ref(service.batcher)
        for _ in range(3):
            reloader.check(service)
        assert service.batcher.responder.suggest(REFUND, always=True)
        return service.batcher is not before()

    return link, reloads, service


def test_a_missing_damaged_or_provisional_model_is_not_taken_up(watched, tmp_path, caplog):
    link, reloads, service = watched
    assert not reloads()
    shutil.rmtree(link.resolve())
    assert not reloads()
    new = tmp_path / "second"
    train_to_say("Soon.", new)
    config = read_config(new)
    memory = (new / "memory.safetensors").read_bytes()
    link.unlink()
    link.symlink_to(new)
    (new / "memory.safetensors").write_bytes(memory[:100])
    assert not reloads() and "memory.safetensors is damaged" in caplog.text
    assert counter_total(service.metrics.reloads, result="failed") == 2
    (new / "memory.safetensors").write_bytes(memory)
    (new / "config.json").write_text(config.model_copy(update={"is_provisional": True}).model_dump_json())
    assert not reloads()
    (new / "config.json").write_text(config.model_dump_json())
    engine = weakref.ref(service.batcher.responder._generator.engine)
    assert reloads() and service.batcher.responder.suggest(REFUND, always=True)[0].text == "Soon."
    assert engine() is None
