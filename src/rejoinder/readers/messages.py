"""Records of `{"messages": [{"role", "content"}, ...]}`, the native format, and of a prompt and its completion."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from rejoinder.dialogues.dialogue import ASSISTANT, NOT_SAID, USER, Dialogue, Turn, tidy
from rejoinder.readers.flags import why_dropped
from rejoinder.readers.intake import Intake
from rejoinder.readers.threads import Customer, MalformedRecordError, Record, as_text

NAME = "messages"
_MACHINE_ROLES = frozenset(
    "ipython observation function_call function_response tool_call tool_calls tool_response tool_result tool_use "
    "reasoning thinking thought analysis environment".split()
)
_TEXT_PARTS = (None, "text", "input_text", "output_text")
_CUSTOMER_KEYS = ("customer_id", "customer_email", "customer_phone")
_PERSON_KEYS = ("user_id", "requester_id", "email", "phone")  # On a message, these may be an agent's.


def recognises(record: Record) -> bool:
    return isinstance(record.get("messages"), list) or record.keys() >= {"prompt", "completion"}


def parse(record: Record, place: str, intake: Intake) -> list[Dialogue]:
    references = record.get("references") or []
    if not isinstance(references, list) or not all(isinstance(reference, str) for reference in references):
        raise MalformedRecordError(f'{place}: "references" must be a list of strings.')
    messages = record.get("messages")
    if isinstance(messages, list):
        dialogue = dialogue_with_metadata(parse_turns(messages, place, intake), [record, *messages])
    elif reason := why_dropped(record, place, intake, ask=False):
        intake.dropped[reason] += 1
        return []
    else:
        prompt = parse_turns(_as_messages(record["prompt"], USER), place, intake)
        completion = parse_turns(_as_messages(record["completion"], ASSISTANT), place, intake)
        context = [replace(turn, learn=False) for turn in prompt]
        dialogue = dialogue_with_metadata([*context, *completion], [record])
    if references:
        dialogue = replace(dialogue, references=tuple(filter(None, map(tidy, references))))
    return [dialogue]


def _as_messages(content: object, role: str) -> Sequence[object]:
    return content if isinstance(content, list) else [{"role": role, "content": content}]


def dialogue_with_metadata(turns: Sequence[Turn], records: Sequence[object]) -> Dialogue:
    """A dialogue of these turns, with the subject and the customer's ids that the first few `records` give.

    Those may stand beside the messages or on the first of them, so `records` can hold both.
    """
    subject = ""
    ids: list[str] = []
    for record in records[:3]:
        if not isinstance(record, Mapping):
            continue
        if not subject and isinstance(record.get("subject"), str) and not why_dropped(record, "Subject", ask=False):
            subject = record["subject"]
        keys = _CUSTOMER_KEYS if "content" in record else _CUSTOMER_KEYS + _PERSON_KEYS
        ids += [as_text(record[key]) for key in keys if isinstance(record.get(key), str | int)]
        customer = record.get("customer")
        if isinstance(customer, dict):
            ids += Customer.of(customer).ids
        elif isinstance(customer, str):
            ids.append(customer)
    return Dialogue(tuple(turns), subject=subject, customer_ids=tuple(dict.fromkeys(filter(None, ids))))


def parse_turns(messages: Sequence[object], place: str, intake: Intake | None = None) -> tuple[Turn, ...]:
    """The turns of the messages that are not dropped. `intake` is None for a conversation that is to be answered."""
    turns = []
    for number, message in enumerate(messages, start=1):
        fields = message if isinstance(message, Mapping) else {}
        role = fields.get("role")
        if reason := why_message_dropped(role, fields, place, intake):
            if intake:
                intake.dropped[reason] += 1
            continue
        if not isinstance(role, str) or not role.strip():
            raise MalformedRecordError(f'{place}: message {number} needs a "role" and a "content".')
        if "content" not in fields and not fields.keys() & {"tool_calls", "function_call", "refusal"}:
            raise MalformedRecordError(f'{place}: message {number} has no "content".')
        text = content_text(fields.get("content"))
        if text is None:
            raise MalformedRecordError(
                f'{place}: the "content" of message {number} is neither text nor a list of parts.'
            )
        turns.append(as_turn(tidy(role), text, fields))
    return tuple(turns)


def as_turn(speaker: str, text: str, fields: Mapping[str, object]) -> Turn:
    return Turn(speaker, text, learn=fields.get("weight") != 0, name=as_text(fields.get("name") or ""))


def why_message_dropped(role: object, fields: Mapping[str, object], place: str, intake: Intake | None) -> str | None:
    """Like `why_dropped`, but it also drops a tool's turn, and a model's turn that is not meant for the user."""
    is_by_a_tool = str(role).strip().casefold().replace("-", "_") in _MACHINE_ROLES or fields.get("tool_call_id")
    is_for_a_tool = str(fields.get("recipient")).startswith(("functions.", "python", "browser"))
    if is_by_a_tool or is_for_a_tool or fields.get("channel") == "analysis":
        return NOT_SAID
    return why_dropped(fields, place, intake)


def content_text(content: object) -> str | None:
    """The text of a message's `content`, or None if that is neither a text nor a list of parts."""
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list) or not all(isinstance(part, Mapping) for part in content):
        return None
    texts = []
    for part in content:
        is_text = part.get("type") in _TEXT_PARTS and isinstance(part.get("text"), str)
        if is_text and not part.get("thought") and not why_dropped(part, "A part"):
            texts.append(part["text"])
    return "\n".join(texts)
