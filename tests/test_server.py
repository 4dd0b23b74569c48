"""The real server on loopback, called by the official client."""

import asyncio
import json
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import httpx
import openai
import pytest
from toys import messages, serving

from rejoinder import RejoinderError, Responder
from rejoinder.corpus.synthetic import helpdesk_log
from rejoinder.server import batching, listening
from rejoinder.server.errors import RefusedError
from rejoinder.server.guard import Access, Guard
from rejoinder.server.metrics import Metrics
from rejoinder.suggest.answers import Request

REFUND = messages("I want a refund for my lamp.")
CHAT, SUGGEST = "/v1/chat/completions", "/v1/suggest"


@pytest.fixture(scope="module")
def server(model):
    with serving("--model", model) as running:
        yield running


@pytest.fixture
def http(server):
    with httpx.Client(base_url=server.url, timeout=60, trust_env=False) as client:
        yield client


@pytest.fixture
def client(server):
    direct = openai.DefaultHttpxClient(trust_env=False)
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused", max_retries=0, http_client=direct) as made:
        yield made


def complete(client, **options):
    return client.chat.completions.create(**{"model": "gpt-4.1-mini", "messages": REFUND} | options)


def contents(completion):
    return [choice.message.content for choice in completion.choices]


def test_the_client_gets_the_responders_replies_under_any_model_name(client, model):
    done = complete(client, n=3, seed=-7, temperature=0.2, user="x", metadata={"a": "b"})
    assert contents(done) == [each.text for each in Responder.load(model).suggest(REFUND, seed=-7)]
    assert [(choice.index, choice.finish_reason) for choice in done.choices] == [(i, "stop") for i in range(3)]
    assert done.usage.total_tokens == done.usage.prompt_tokens + done.usage.completion_tokens > 10
    assert [each.id for each in client.models.list()] == [client.models.retrieve("a/b").id] == [done.model]
    parts = [{"role": "user", "content": [{"type": "text", "text": REFUND[0]["content"]}]}]
    assert contents(
        complete(client, n=3, seed=-7, messages=[{"role": "developer", "content": "Hi"}, *parts])
    ) == contents(done)
    assert len(set(filter(None, contents(complete(client, n=12))))) == 12


def test_streams_say_the_same(client):
    with client.chat.completions.stream(
        model="x", messages=REFUND, n=3, stream_options={"include_usage": True}
    ) as events:
        streamed = events.get_final_completion()
    whole = complete(client, n=3)
    assert contents(streamed) == contents(whole) and streamed.usage == whole.usage
    assert {choice.message.role for choice in streamed.choices} == {"assistant"}
    chunks = list(complete(client, stream=True))
    assert len({chunk.id for chunk in chunks}) == 1 and chunks[-1].choices[0].finish_reason == "stop"


def test_stops_limits_and_silence(client):
    (whole,) = contents(complete(client))
    assert contents(complete(client, stop=["never", " "])) == contents(complete(client, stop=" ")) == whole.split()[:1]
    for limit in ({"max_tokens": 2}, {"max_completion_tokens": 2, "max_tokens": 50}):
        done = complete(client, **limit)
        assert whole.startswith(contents(done)[0]) and done.choices[0].finish_reason == "length"
        assert done.usage.completion_tokens == 2
    quiet = complete(client, messages=messages("qwfp zxcv"), n=2, extra_body={"always": False})
    assert [(choice.message.content, choice.finish_reason) for choice in quiet.choices] == [("", "content_filter")] * 2


def test_a_transcript_is_unpacked(client):
    turns = ["Hello", "How can I help?\nTell me.", "Please cancel my order."]
    text = (
        "Conversation ID: #12\nChannel: Website\nMessage History:\nUser: {}\n[2026-01-02 10:00] Support Agent: {}\n"
        "[Private Note] Support Agent: He is\na pest.\nBot: Wait.\nUser: {}\n\nContact Details: Name: X"
    ).format(*turns)
    ours, theirs = (complete(client, messages=sent, n=3) for sent in (messages(text), messages(*turns)))
    assert (contents(ours), ours.usage) == (contents(theirs), theirs.usage)


@pytest.mark.parametrize(("path", "case"), [(CHAT, "chatwoot-note"), (CHAT, "private-flag"), (SUGGEST, "private-flag")])
def test_a_private_note_changes_nothing(http, path, case):
    noted = json.loads((Path(__file__).parent / "cases" / "safety" / f"{case}.json").read_text())["messages"]
    plain = messages("Hi, I need an invoice for my lamp.")
    more = {"always": True} | ({"model": "any"} if path == CHAT else {})
    ours, theirs = (http.post(path, json={"messages": sent} | more).json() for sent in (noted, plain))
    key = "choices" if path == CHAT else "replies"
    assert ours[key] == theirs[key] != [] and ours.get("usage") == theirs.get("usage")


def test_instructions_to_reply_are_accepted(client):
    instructions = {"role": "developer", "content": "Your task is to summarize the problem and suggest a reply."}
    assert contents(complete(client, messages=[instructions, *REFUND])) == contents(complete(client, messages=REFUND))


@pytest.mark.parametrize(
    ("options", "param"),
    [
        ({"messages": [{"role": "developer", "content": "Hi. Your task is to condense chats."}, *REFUND]}, "messages"),
        ({"messages": [{"role": "system", "content": "Summarise this conversation."}, *REFUND]}, "messages"),
        ({"n": 33}, "n"),
        ({"n": 0}, "n"),
        ({"stop": list("abcde")}, "stop"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "system", "content": "Hi"}]}, None),
        ({"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {}}]}]}, "messages.0.content"),
        ({"response_format": {"type": "json_object"}}, "response_format"),
        ({"tool_choice": "required"}, "tool_choice"),
    ],
)
def test_the_client_understands_refusals(client, options, param):
    with pytest.raises(openai.BadRequestError) as refusal:
        complete(client, **options)
    assert (refusal.value.param, refusal.value.type) == (param, "invalid_request_error")


@pytest.mark.parametrize("path", [CHAT, SUGGEST])
def test_odd_bodies_never_give_a_500(http, path):
    def post(content):
        return http.post(path, content=content, headers={"content-type": "application/json"})

    usual = {"messages": REFUND} | ({"model": "x"} if path == CHAT else {})
    for bad in (b"", b"{", b"\xff\xfe", b"[]", b"[" * 100_000, b'{"n": ' + b"9" * 9000 + b"}", b'{"\\ud800": NaN}'):
        assert (done := post(bad)).status_code == 400 and done.json()["error"].keys() == {
            "message",
            "type",
            "param",
            "code",
        }
    for odd in ("\ud800", "\x00", "<|end|>", "word " * 30_000):
        assert post(json.dumps(usual | {"messages": messages(odd)})).status_code in (200, 400)
        assert post(json.dumps(usual | {"prefix": odd, "stop" if path == CHAT else "others": [odd]})).status_code < 500
    assert post(b" " * 6_000_000).status_code == post(iter([b" " * 2_000_000] * 3)).status_code == 413
    assert http.get(path).status_code == 405 and http.get("/v1/nothing").json()["error"]["message"] == "Not Found"


@pytest.mark.parametrize(
    "wishes",
    [
        {},
        {"prefix": "Of c"},
        {"like": "Why?"},
        {"others": ["Yes."], "n": 5},
        {"approved": ["A.", "B"]},
        {"method": "beams"},
    ],
)
def test_suggest_offers_what_the_responder_does(http, model, wishes):
    found, answer = (
        http.post(SUGGEST, json={"messages": REFUND} | wishes).json(),
        Responder.load(model).suggest(REFUND, **wishes),
    )
    assert answer and found["replies"] == [pytest.approx(asdict(each)) for each in answer]
    assert found["kinds"] == [pytest.approx(asdict(kind)) for kind in answer.kinds]
    assert 0 < sum(kind.probability for kind in answer.kinds) <= 1.001 and found["confidence"] == answer.confidence


def test_schemathesis_passes(server, tmp_path):
    command = [
        sys.executable,
        "-m",
        "schemathesis.cli",
        "run",
        f"{server.url}/openapi.json",
        "--checks=all",
        "--seed=0",
    ]
    done = subprocess.run([*command, "--max-examples=25"], capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0 and "Tested: 4" in done.stdout, done.stdout


def test_concurrent_callers_get_what_they_would_alone_and_are_counted(http):
    def ask(turns):
        return [each["text"] for each in http.post(SUGGEST, json={"messages": turns[:1]}).json()["replies"]]

    log = helpdesk_log(32, seed=5)
    with ThreadPoolExecutor(32) as callers:
        assert list(callers.map(ask, log)) == list(map(ask, log))
    figures = dict(line.rsplit(" ", 1) for line in http.get("/metrics").text.splitlines())
    assert float(figures['rejoinder_requests_total{route="/v1/suggest",status="200"}']) >= 64
    assert http.get("/health").json() == {"status": "ok"}


def test_waiting_requests_share_a_batch_and_a_full_queue_refuses_at_once(model, monkeypatch):
    responder, sizes, gate = Responder.load(model), [], threading.Event()
    finish, dialogue = responder.finish, responder.with_sides(REFUND)
    monkeypatch.setattr(
        responder, "finish", lambda asked: sizes.append(len(asked)) or (gate.wait(30) and finish(asked))
    )
    monkeypatch.setattr(batching, "MOST_WAITING", 4)

    async def crowd():
        batcher, requests = batching.Batcher(responder, Metrics()), [Request(), Request(approved=["Damn."])] * 2
        tasks = [asyncio.create_task(batcher.answer(dialogue, request)) for request in requests]
        await asyncio.sleep(0)
        with pytest.raises(RefusedError, match="429"):
            await batcher.answer(dialogue, Request())
        gate.set()
        return await asyncio.gather(*tasks, return_exceptions=True)

    assert [isinstance(outcome, RejoinderError) for outcome in asyncio.run(crowd())] == [False, True] * 2 and sizes == [
        2
    ]


def test_other_hosts_and_origins_are_refused(http, server):
    assert http.get("/", headers={"host": "shop.example"}).status_code == 400
    assert http.get("/health", headers={"host": "LOCALHOST:1"}).status_code == 200
    foreign = http.post(SUGGEST, json={"messages": REFUND}, headers={"origin": "https://shop.example"})
    assert foreign.status_code == 403 and "access-control-allow-origin" not in foreign.headers
    assert http.post(SUGGEST, json={"messages": REFUND}, headers={"origin": server.url}).status_code == 200


def test_any_address_but_loopback_needs_a_key(command, model, monkeypatch, server):
    assert "Cannot listen" in command("serve", "--model", model, "--port", server.url.rsplit(":")[-1]).err
    monkeypatch.setattr(listening.socket, "create_server", lambda *_, **__: pytest.fail("It went on to listen."))
    assert "needs a key" in command("serve", "--model", model, "--host", "0.0.0.0").err
    assert "API key must be" in command("serve", "--model", model, "--api-key", "").err


def test_a_key_an_allowed_origin_and_sigterm_with_a_request_open(model):
    site = "https://help.example"
    with serving("--model", model, "--allow-origin", site, REJOINDER_API_KEY="sesame") as running:
        with httpx.Client(base_url=running.url, trust_env=False) as http:
            statuses = [http.get(path).status_code for path in ("/", "/health", "/metrics", "/v1/models")]
            assert statuses == [200, 200, 401, 401]
            assert http.get("/v1/models", headers={"authorization": b"Bearer \xe9"}).status_code == 401
            asking = {"origin": site, "access-control-request-method": "POST"}
            assert http.options(SUGGEST, headers=asking).headers["access-control-allow-origin"] == site
        body = json.dumps({"messages": REFUND})
        with socket.create_connection(("127.0.0.1", int(running.url.rsplit(":")[-1])), timeout=60) as open_request:
            head = [f"POST {SUGGEST} HTTP/1.1", "Host: localhost", "Authorization: Bearer sesame"]
            head += ["Expect: 100-continue", "Content-Type: application/json", f"Content-Length: {len(body)}"]
            open_request.sendall("\r\n".join([*head, "", ""]).encode())
            assert b" 100 " in open_request.recv(1000)
            running.process.terminate()
            with pytest.raises(subprocess.TimeoutExpired):
                running.process.wait(1)
            open_request.sendall(body.encode())
            assert b'"replies":[{' in open_request.makefile("rb").read()
        assert running.process.wait(60) == 0 and running.process.stderr.read() == ""


def test_a_failure_spares_its_neighbours_and_a_caller_who_left_is_skipped(model, monkeypatch):
    responder, seeds = Responder.load(model), []
    finish, dialogue = responder.finish, responder.with_sides(REFUND)

    def failing(questions):
        seeds.extend(question.request.seed for question in questions)
        return [
            {0: answer}[question.request.seed] for question, answer in zip(questions, finish(questions), strict=True)
        ]

    async def crowd():
        batcher = batching.Batcher(responder, Metrics())
        tasks = [asyncio.create_task(batcher.answer(dialogue, Request(seed=seed))) for seed in range(3)]
        await asyncio.sleep(0)
        tasks[2].cancel()
        return await asyncio.gather(*tasks[:2], return_exceptions=True)

    monkeypatch.setattr(responder, "finish", failing)
    fine, failed = asyncio.run(crowd())
    assert fine[0].text and isinstance(failed, KeyError) and 2 not in seeds


def test_hanging_up_cancels_the_request():
    async def call():
        sent, answer = [{"type": "http.disconnect"}, {"type": "http.request"}], asyncio.Future()

        async def app(*_):
            await answer

        scope = {"type": "http", "path": "/", "headers": [(b"host", b"localhost")]}
        await Guard(app, Access(), asyncio.Event())(scope, lambda: asyncio.sleep(0.01, sent.pop()), None)
        return answer.cancelled()

    assert asyncio.run(call())
