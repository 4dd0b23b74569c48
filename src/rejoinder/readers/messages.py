"""Records of `{"messages": [{"role", "content"}, ...]}`, the native format, and of a prompt and its completion."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from rejoinder.dialogues.dialogue import ASSISTANT, NOT_SAID, USER, Dialogue, Turn, tidy
from rejoinder.readers.flags import why_dropped
from rejoinder.readers.intake import Intake
from rejoinder.readers.threads import Customer, OddRecordError, Record, as_text

NAME = "messages"
_MACHINE_ROLES = frozenset(
    "ipython observation function_call function_response tool_call tool_calls tool_response tool_result tool_use "
    "reasoning thinking thought analysis environment".split()
)
_TEXT_PARTS = (None, "text", "input_text", "output_text")
_CUSTOMER_KEYS = ("customer_id", "customer_email", "customer_phone", "user_id", "requester_id", "email", "phone")


def recognises(record: Record) -> bool:
    return isinstance(record.get("messages"), list) or record.keys() >= {"prompt", "completion"}


def parse(record: Record, place: str, intake: Intake) -> list[Dialogue]:
    references = record.get("references") or []
    if not isinstance(references, list) or not all(isinstance(reference, str) for reference in references):
        raise OddRecordError(f'{place}: "references" must be a list of strings.')
    if isinstance(listed := record.get("messages"), list):
        dialogue = described(parse_turns(listed, place, intake), [record, *listed])
    elif reason := why_dropped(record, place, intake, ask=False):
        intake.dropped[reason] += 1
        return []
    else:
        prompt, completion = (
            parse_turns(part if isinstance(part, list) else [{"role": role, "content": part}], place, intake)
            for role, part in ((USER, record["prompt"]), (ASSISTANT, record["completion"]))
        )
        dialogue = described((*(replace(turn, learn=False) for turn in prompt), *completion), [record])
    return [replace(dialogue, references=tuple(filter(None, map(tidy, references)))) if references else dialogue]


def described(turns: Sequence[Turn], holders: Sequence[object]) -> Dialogue:
    """With the subject and the customer's ids, which may be given beside the messages or on the first of them."""
    subject = ""
    ids = list[str]()
    for holder in holders[:3]:
        if not isinstance(holder, Mapping):
            continue
        if not subject and isinstance(holder.get("subject"), str) and not why_dropped(holder, "Subject", ask=False):
            subject = holder["subject"]
        # On a message, a plain `email` or `user_id` may be an agent's.
        keys = _CUSTOMER_KEYS[:3] if "content" in holder else _CUSTOMER_KEYS
        ids += (as_text(holder[key]) for key in keys if isinstance(holder.get(key), str | int))
        if isinstance(contact := holder.get("customer"), dict | str):
            ids += Customer.of(contact).ids if isinstance(contact, dict) else [contact]
    return Dialogue(tuple(turns), subject=subject, customer_ids=tuple(dict.fromkeys(filter(None, ids))))


def parse_turns(messages: Sequence[object], place: str, intake: Intake | None = None) -> tuple[Turn, ...]:
    """`intake` is None for a conversation that is to be answered."""
    turns = []
    for number, message in enumerate(messages, start=1):
        fields = message if isinstance(message, Mapping) else {}
        role = fields.get("role")
        if reason := NOT_SAID if is_machine(role, fields) else why_dropped(fields, place, intake):
            if intake:
                intake.dropped[reason] += 1
            continue
        if not isinstance(role, str) or not role.strip():
            raise OddRecordError(f'{place}: message {number} needs a "role" and a "content".')
        if "content" not in fields and not fields.keys() & {"tool_calls", "function_call", "refusal"}:
            raise OddRecordError(f'{place}: message {number} has no "content".')
        text = content_text(fields.get("content"))
        if text is None:
            raise OddRecordError(f'{place}: the "content" of message {number} is neither text nor a list of parts.')
        turns.append(Turn(tidy(role), text, fields.get("weight") != 0, as_text(fields.get("name") or "")))
    return tuple(turns)


def is_machine(role: object, fields: Mapping[str, object]) -> bool:
    """A tool's turn, or a model's that is not meant for the user."""
    is_for_a_tool = str(fields.get("recipient")).startswith(("functions.", "python", "browser"))
    is_by_a_tool = str(role).strip().casefold().replace("-", "_") in _MACHINE_ROLES
    return is_by_a_tool or is_for_a_tool or fields.get("channel") == "analysis" or bool(fields.get("tool_call_id"))


def content_text(content: object) -> str | None:
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list) and all(isinstance(part, Mapping) for part in content):
        said = (part for part in content if part.get("type") in _TEXT_PARTS and not part.get("thought"))
        return "\n".join(p["text"] for p in said if isinstance(p.get("text"), str) and not why_dropped(p, "A part"))
    return None
