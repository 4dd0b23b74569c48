"""Splitting a pasted conversation for the page."""

import random

import pytest

from rejoinder.server.transcripts import unpack

EXCHANGE = [("user", "My lamp is broken."), ("assistant", "Which one?"), ("user", "The red one.")]


def turns(text):
    return [(message["role"], message["content"]) for message in unpack(text).messages]


@pytest.mark.parametrize(
    "text",
    [
        "Customer: {}\nAgent: {}\nCustomer: {}",
        "Customer: {} Agent: {} Customer: {}",
        "Customer: {} / Agent: {} / Customer: {}",
        "\r\nCustomer:\r\n{}\r\n\r\nAgent:\r\n{}\r\n\r\nCustomer:\r\n{}\r\n",
        "**User:** {}\n**Assistant:** {}\n**User:**\u00a0{}",
        "[10:02] Visitor: {}\n[10:03] Sam: {}\n[10:04] Visitor: {}",
        "Maria: {}\nAgent: {}\nMaria: {}",
        "Maria: {}\nSam: {}\nMaria: {}",
    ],
)
def test_any_layout_gives_the_same_turns(text):
    text = text.format(*(said for _, said in EXCHANGE))
    assert turns(text) == EXCHANGE and not unpack(text).left_out


@pytest.mark.parametrize(
    "text",
    ["", "\ud800: a: b", "Order: 12\nProblem: it is broken", "At 10:30 or 11:30?", "Error: disk full\nWarning: slow"],
)
def test_one_message_is_left_alone(text):
    assert not unpack(text).messages and not unpack(text).left_out


def test_a_name_is_kept_with_its_side():
    messages = unpack("Maria: Hello.\nAgent: Hi.\nMaria: Help.").messages
    assert [message.get("name") for message in messages] == ["Maria", None, "Maria"]


@pytest.mark.parametrize("seed", range(50))
def test_every_line_is_in_a_message_or_said_to_be_left_out(seed):
    labels = ["Customer: ", "Agent: ", "Bot: ", "Private note: ", "System: ", "Order: ", "", "--- "]
    rng = random.Random(seed)
    lines = [f"{rng.choice(labels)}word{number}x{rng.choice(['', '', ':'])}" for number in range(12)]
    transcript = unpack("\n".join(["Chat started today", "Customer: Hello", "Agent: Hi", *lines]))
    said = "\n".join(message["content"] for message in transcript.messages)
    left_out = "\n".join(transcript.left_out)
    assert "Chat started today" in left_out and "note" not in said
    assert all((f"word{number}x" in said) != (f"word{number}x" in left_out) for number in range(12))


@pytest.mark.parametrize("piece", ["a: ", "Agent: a ", ":*", " /"])
def test_a_long_run_of_near_labels_is_one_message(piece):
    """A pattern that took quadratic time would need minutes here."""
    transcript = unpack(piece * (100_000 // len(piece)))
    assert (transcript.messages, transcript.left_out) == ([], [])


def test_a_long_paste_keeps_every_turn():
    assert turns("Customer: a\nAgent: b\n" * 5000) == [("user", "a"), ("assistant", "b")] * 5000
