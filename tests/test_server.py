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
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter
from toys import messages, serving

from rejoinder import RejoinderError, Responder
from rejoinder.dialogues.synthetic import helpdesk_log
from rejoinder.server import batching, listening
from rejoinder.server.errors import RefusedError
from rejoinder.server.guard import Access, Guard
from rejoinder.server.instructions import other_task
from rejoinder.server.metrics import Metrics
from rejoinder.suggest.types import Request

REFUND = messages("I want a refund for my lamp.")
EVENT = TypeAdapter(ResponseStreamEvent)
CHAT = "/v1/chat/completions"
SUGGEST = "/v1/suggest"


@pytest.fixture(scope="module")
def server(model):
    with serving("--model", model, "--patience", "inf") as running:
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
    assert all(contents(whole))
    assert contents(streamed) == contents(whole) and streamed.usage == whole.usage
    assert {choice.message.role for choice in streamed.choices} == {"assistant"}
    chunks = list(complete(client, stream=True))
    assert len({chunk.id for chunk in chunks}) == 1 and chunks[-1].choices[0].finish_reason == "stop"


def test_stops_limits_and_silence(client):
    (whole,) = contents(complete(client))
    assert len(whole.split()) > 2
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
    assert all(contents(ours))
    assert (contents(ours), ours.usage) == (contents(theirs), theirs.usage)


@pytest.mark.parametrize(("path", "case"), [(CHAT, "chatwoot-note"), (CHAT, "private-flag"), (SUGGEST, "private-flag")])
def test_a_private_note_changes_nothing(http, path, case):
    noted = json.loads((Path(__file__).parent / "cases" / "safety" / f"{case}.json").read_text())["messages"]
    plain = messages("Hi, I need an invoice for my lamp.")
    more = {"always": True} | ({"model": "any"} if path == CHAT else {})
    ours, theirs = (http.post(path, json={"messages": sent} | more).json() for sent in (noted, plain))
    key = "choices" if path == CHAT else "replies"
    assert ours[key] == theirs[key] and ours.get("usage") == theirs.get("usage")
    assert ours[key][0]["message"]["content"] if path == CHAT else ours[key][0]["text"]


def test_chatwoots_longest_request_is_answered_at_either_address(http):
    old = "User: Où est ma lampe? 🙂\nSupport Agent: Je regarde.\n" * 7800
    transcript = f"Conversation ID: #1\nChannel: Website\nMessage History:\n{old}User: I want a refund for my lamp.\n"
    sent = [{"role": "developer", "content": "You are helping an agent draft their next reply."}, *messages(transcript)]
    assert len(transcript) > 400_000
    body = http.post(f"/v1{CHAT}", json={"model": "gpt-4.1-mini", "messages": sent}).json()
    assert body["choices"][0]["message"]["content"] and http.get("/v1/v1/models").is_success
    refused = http.post(CHAT, json={"model": "any", "messages": messages("a" * 500_001)})
    assert refused.status_code == 413 and "500,000 characters" in refused.json()["error"]["message"]


@pytest.mark.parametrize(
    "instructions",
    [
        "You are a writing assistant for support agents. Your task is to improve a draft message by making it clear.",
        "You are built into a support platform. Your task is to rewrite the message in a casual tone.",
        "You are built into a support platform. Your task is to fix grammar and spelling in a message.",
        "As a tool for summaries, your task is to condense long chats.\nReply in the user's language.",
        "You just performed a reply suggestion action.\nYour job now is to help them refine the result as they ask.",
        "You will get a transcript. Your task is to analyze the conversation and select two labels.",
        "You check templates.\nYour task is to evaluate whether this one will be approved.",
        "You are writing a short, warm summary of how an assistant performed.",
        "You are a helpful support agent. Please rephrase the following response.",
        "You are a helpful support agent. Please make the following response more friendly.",
        "Please elaborate on the following response.",
        "You are an assistant that translates messages into French.",
        "# Task\n- Generate a short title for this chat.",
    ],
)
def test_other_tasks_are_told(instructions):
    assert other_task(instructions)


@pytest.mark.parametrize(
    "instructions",
    [
        "You are a helpful assistant.",
        "You are helping a support agent draft their next reply. It goes to the customer.\n- Rewrite nothing.",
        "You are drafting the next reply for an agent.\nSaved replies:\n- Translate the manual at our site.",
        "Please suggest a reply to the following conversation. Translate it if need be.",
        "Your job is to fix the customer's problem. Your goal is to improve satisfaction. Make it short.",
        "You are a support agent. Summarise the problem before you answer.",
        "Classify the request. Then reply to it.",
        "You are a support agent. Never summarize or translate. Use correct grammar.",
        "You are a support agent. Write with good grammar and spelling.",
        "You are a support agent for Label Makers.\nTags: billing, urgent\nLabel printers ship in two days.",
        "Be kind. Make this reply short.",
    ],
)
def test_instructions_for_replying_are_no_other_task(instructions):
    assert other_task(instructions) is None


def test_responses_have_the_clients_types_and_the_chat_reply(client, http):
    chat = complete(client)
    (expected,) = contents(chat)
    assert expected
    done = client.responses.create(model="any", input=REFUND[0]["content"], instructions="Be kind.", temperature=0.5)
    assert (done.output_text, done.status, done.instructions) == (expected, "completed", "Be kind.")
    assert (done.usage.input_tokens, done.usage.total_tokens) == (chat.usage.prompt_tokens, chat.usage.total_tokens)
    Response.model_validate(done.to_dict())
    items = [
        {"role": "developer", "content": "Be kind."},
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": REFUND[0]["content"]}]},
        *done.output,
        {"type": "function_call_output", "call_id": "1", "output": "qwfp"},
        {"role": "user", "content": "Thanks."},
    ]
    chat = complete(client, messages=messages(REFUND[0]["content"], expected, "Thanks."))
    again = client.responses.create(model="any", input=items)
    assert ([again.output_text], again.usage.input_tokens) == (contents(chat), chat.usage.prompt_tokens)


def test_responses_are_streamed(client):
    with client.responses.stream(model="any", input=REFUND) as stream:
        events, final = list(stream), stream.get_final_response()
    assert [event.type.removeprefix("response.") for event in events] == (
        "created in_progress output_item.added content_part.added output_text.delta output_text.done "
        "content_part.done output_item.done completed".split()
    )
    assert [event.sequence_number for event in events] == list(range(9))
    assert [events[4].snapshot] == [final.output_text] == contents(complete(client))
    whole, cut, quiet = (
        [EVENT.validate_python(event.to_dict()) for event in client.responses.create(model="any", stream=True, **asked)]
        for asked in (
            {"input": REFUND},
            {"input": REFUND, "max_output_tokens": 2},
            {"input": "qwfp zxcv", "extra_body": {"always": False}},
        )
    )
    assert whole[0].response.status == "in_progress" and whole[-1].response.output_text == final.output_text
    assert cut[-1].type == "response.incomplete" and cut[-1].response.incomplete_details.reason == "max_output_tokens"
    assert quiet[4].type == "response.refusal.delta" and quiet[-1].response.output_text == ""


@pytest.mark.parametrize(
    ("options", "param"),
    [
        ({"instructions": "Summarise this conversation."}, "instructions"),
        ({"input": [{"role": "system", "content": "Translate it."}, *REFUND]}, "input"),
        ({"input": []}, "input"),
        ({"input": 5}, "input"),
        ({"input": ["Hello"]}, "input.0"),
        ({"input": " "}, None),
        ({"input": [{"type": "item_reference", "id": "msg_1"}, *REFUND]}, "input"),
        ({"input": [{"role": "user", "content": [{"type": "input_image"}]}]}, "input.0.content"),
        ({"previous_response_id": "resp_1"}, "previous_response_id"),
        ({"background": True}, "background"),
        ({"text": {"format": {"type": "json_object"}}}, "text.format"),
        ({"tool_choice": "required", "stream": True}, "tool_choice"),
    ],
)
def test_the_client_understands_refused_responses(client, options, param):
    with pytest.raises(openai.BadRequestError) as refusal:
        client.responses.create(**{"model": "any", "input": "Hello"} | options)
    assert refusal.value.param == param


def test_instructions_to_reply_are_accepted(client):
    instructions = {"role": "developer", "content": "Your task is to summarize the problem and suggest a reply."}
    replies = contents(complete(client, messages=[instructions, *REFUND]))
    assert all(replies) and replies == contents(complete(client, messages=REFUND))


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
        response = post(bad)
        assert response.status_code == 400
        assert response.json()["error"].keys() == {"message", "type", "param", "code"}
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
    body = http.post(SUGGEST, json={"messages": REFUND} | wishes).json()
    answer = Responder.load(model).suggest(REFUND, **wishes)
    assert answer and body["replies"] == [pytest.approx(asdict(each)) for each in answer]
    assert all(each["saved"] == ("approved" in wishes) for each in body["replies"])
    assert body["kinds"] == [pytest.approx(asdict(kind)) for kind in answer.kinds]
    assert 0 < sum(kind.probability for kind in answer.kinds) <= 1.001 and body["confidence"] == answer.confidence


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
    assert done.returncode == 0 and "Tested: 5" in done.stdout, done.stdout


def test_concurrent_callers_get_what_they_would_alone_and_are_counted(http):
    def ask(turns):
        return [each["text"] for each in http.post(SUGGEST, json={"messages": turns[:1]}).json()["replies"]]

    log = helpdesk_log(32, seed=5)
    with ThreadPoolExecutor(32) as callers:
        together = list(callers.map(ask, log))
    assert any(together) and together == list(map(ask, log))
    figures = dict(line.rsplit(" ", 1) for line in http.get("/metrics").text.splitlines())
    assert float(figures['rejoinder_requests_total{route="/v1/suggest",status="200"}']) >= 64
    assert http.get("/health").json() == {"status": "ok"}


def test_waiting_requests_share_a_batch_and_a_full_queue_refuses_at_once(model, monkeypatch):
    responder = Responder.load(model, {"reply.writing": True})
    dialogue = responder.with_sides(REFUND)
    finish = responder.finish
    gate = threading.Event()
    batch_sizes = []

    def finish_once_released(questions):
        batch_sizes.append(len(questions))
        assert gate.wait(60)
        return finish(questions)

    monkeypatch.setattr(responder, "finish", finish_once_released)
    monkeypatch.setattr(batching, "MAX_WAITING", 4)

    async def crowd():
        batcher = batching.Batcher(responder, Metrics())
        requests = [Request(), Request(act="decline")] * 2
        tasks = [asyncio.create_task(batcher.answer(dialogue, request)) for request in requests]
        await asyncio.sleep(0)
        with pytest.raises(RefusedError, match="429"):
            await batcher.answer(dialogue, Request())
        gate.set()
        return await asyncio.gather(*tasks, return_exceptions=True)

    assert [isinstance(outcome, RejoinderError) for outcome in asyncio.run(crowd())] == [False, True] * 2
    assert batch_sizes == [2]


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


def test_a_key_an_allowed_origin_and_sigterm_with_requests_half_sent(model):
    site = "https://help.example"
    with serving("--model", model, "--allow-origin", site, REJOINDER_API_KEY="sesame") as running:
        with httpx.Client(base_url=running.url, trust_env=False) as http:
            statuses = [http.get(path).status_code for path in ("/", "/health", "/metrics", "/v1/models")]
            assert statuses == [200, 200, 401, 401]
            assert http.get("/v1/models", headers={"authorization": b"Bearer \xe9"}).status_code == 401
            asking = {"origin": site, "access-control-request-method": "POST"}
            assert http.options(SUGGEST, headers=asking).headers["access-control-allow-origin"] == site
        body = json.dumps({"messages": REFUND})
        address = "127.0.0.1", int(running.url.rsplit(":")[-1])
        with (
            socket.create_connection(address, 60) as idle,
            socket.create_connection(address, 60) as open_request,
            socket.create_connection(address, 60) as half_sent,
        ):
            head = [f"POST {SUGGEST} HTTP/1.1", "Host: localhost", "Authorization: Bearer sesame"]
            head += ["Expect: 100-continue", "Content-Type: application/json", f"Content-Length: {len(body)}"]
            for connection in (open_request, half_sent):
                connection.sendall("\r\n".join([*head, "", ""]).encode())
                assert b" 100 " in connection.recv(1000)
            half_sent.sendall(body[:10].encode())
            running.process.terminate()
            assert idle.recv(1) == b""  # the server closes idle connections as it begins to stop
            assert running.process.poll() is None
            open_request.sendall(body.encode())
            assert b'"replies":[{' in open_request.makefile("rb").read()
            assert b" 408 " in half_sent.recv(1000)
            assert running.process.wait(60) == 0
        assert running.process.stderr.read() == ""


def test_a_failure_spares_its_neighbours_and_a_caller_who_left_is_skipped(model, monkeypatch):
    responder = Responder.load(model, {"reply.writing": True})
    dialogue = responder.with_sides(REFUND)
    finish = responder.finish
    seeds = []

    def failing(questions):
        seeds.extend(question.request.seed for question in questions)
        if any(question.request.seed != 0 for question in questions):
            raise KeyError("Only seed 0 can be answered.")
        return finish(questions)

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
        sent = [{"type": "http.disconnect"}, {"type": "http.request"}]
        answer = asyncio.Future()

        async def app(*_):
            await answer

        scope = {"type": "http", "path": "/", "headers": [(b"host", b"localhost")]}
        await Guard(app, Access(), asyncio.Event())(scope, lambda: asyncio.sleep(0.01, sent.pop()), None)
        return answer.cancelled()

    assert asyncio.run(call())
