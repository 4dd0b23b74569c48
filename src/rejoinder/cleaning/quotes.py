"""Quoted history in mail. quotequail and mail-parser-reply know the lines with which mail programs introduce it.

Both would cut a message at such a line. Here it is only evidence, so that answers below and between quotes are kept.
"""

import re
from collections.abc import Sequence
from functools import cache

import quotequail
from mailparser_reply.constants import MAIL_LANGUAGES

from rejoinder.cleaning.markup import toggles_code_block

_MAX_HEADER_CHARACTERS = 250  # The libraries' patterns are slow on long lines.
_MAX_COMPARED_CHARACTERS = 5000  # of each earlier message
_MIN_WRAPPED_CHARACTERS = 40  # A shorter line cannot have been wrapped.
_MIN_UNINTRODUCED_LINES = 3  # A closing block of so many marked lines is a quote, though nothing introduces it.
_DATED = re.compile(r"\d[:.h]\d\d\b|\w@\w|\b(?:19|20)\d\d\b|\d[/.]\d\d?[/.]\d")
_STAMPED = re.compile(r"\d[:h]\d\d\b|\w@\w|\b(?:19|20)\d\d,|\d[/.]\d\d?[/.]\d+,")
_WROTE = re.compile(
    r"(?i)\b(?:wrote|writes|schrieb|a écrit|escribió|escreveu|ha scritto|schreef|skrev|napisał|pisze)\b"
)
_RULE = re.compile(r"[-_=*]{5,}")
_CUT_HERE = re.compile(
    r"(?i)\W{2,}[^\n]{0,40}\b(?:reply|write|type|respond)\b.{0,30} above this line.{0,60}"
    r"|(?:please )?(?:reply|write|type your reply) above this line\W*"
    r"|-{2,} ?(?:original|forwarded|reply|messaggio|message|mensagem|wiadomość|weitergeleitete|исходное) "
    r"[\w' ]{4,20}-{2,}"
)
_POINTS_BELOW = re.compile(
    r"(?i)\b(?:answers?|comments|replies|responses)\b.{0,25}\b(?:inline|below|in red)\b"
    r"|\bsee (?:\w+ ){0,2}below\b|^fyi\b"
)
_FIELD = re.compile(r"[* ]{0,3}([^\W\d_][\w -]{0,15}?) ?[:：]")
_SENDER_FIELDS = {*"from von de da van od fra från lähettäjä от 发件人 差出人".split(), "от кого"}
_SUBJECT_FIELDS = {
    *"subject betreff objet asunto assunto oggetto onderwerp temat předmět emne ämne тема 主题 件名".split()
}
_FIELDS = {
    *_SENDER_FIELDS,
    *_SUBJECT_FIELDS,
    *"to cc bcc sent date reply-to importance attachments an gesendet datum à a envoyé para enviado fecha".split(),
    *"inviato data aan verzonden do wysłano komu odesláno til till sendt skickat dato кому отправлено дата".split(),
    *("enviado el", "enviada em", "收件人", "发送时间", "宛先", "送信日時"),
}
# An introduction that has lost the line break before it.
_RUN_IN = re.compile(
    r"(?<=\S) (On (?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|[A-Z][a-z]{2,8} \d|\d)[^\n]{0,40}?\d:\d\d[^\n]{1,120}? wrote:"
    r"|-{3,} ?Original Message ?-{3,}) *(?:>(?= ))?"
)


def may_hold(line: str) -> bool:
    return "wrote:" in line or "--" in line or line[-1] in ":："


def own_passages(text: str, earlier: Sequence[str]) -> list[str]:
    """What the writer put above, between and below quotes. `earlier` are the messages that may be quoted."""
    if not (">" in text or ":" in text or "：" in text or "--" in text or "above this line" in text):
        return [text]
    lines = _RUN_IN.sub(r"\n\1\n", text).split("\n")
    history = _unmarked(" ".join(message[:_MAX_COMPARED_CHARACTERS] for message in earlier))
    passages: list[list[str]] = [[]]
    is_mail = False  # Once an introduction has been seen, every marked line is a quote.
    in_code = False
    has_words = False
    has_entered_history = False
    index = 0
    while index < len(lines):
        line = lines[index].strip()
        if toggles_code_block(line):
            in_code = not in_code
        if not line or in_code:
            passages[-1].append(lines[index])
            index += 1
        elif line[0] == ">":
            stop = _end_of_marked_lines(lines, index)
            if is_mail or _is_quote(lines, index, stop, history):
                passages.append([])
            else:
                passages[-1] += lines[index:stop]
                has_words = True
            index = stop
        elif _continues_quote(lines, index, history):
            index += 1
        elif length := _introduction_length(lines, index, history):
            index += length
            is_mail = True
            if _next_line(lines, index).startswith(">"):
                continue
            # All the rest is history without marks. It is read only if the writer says nothing else, or points to it.
            points_below = not has_entered_history and _POINTS_BELOW.search("\n".join(passages[-1]))
            if has_words and not points_below:
                break
            # What is new in it is a forwarded request, or answers written into it.
            lines[index:] = _new_lines(lines[index:], history)
            history = ""
            has_words = False
            has_entered_history = True
        else:
            passages[-1].append(lines[index])
            has_words = has_words or not _RULE.fullmatch(line)
            index += 1
    if is_mail:
        passages = [[line for line in passage if not _RULE.fullmatch(line.strip())] for passage in passages]
    return ["\n".join(passage) for passage in passages]


def _unmarked(text: str) -> str:
    """The text on one line and without quote marks, which is how it is compared with earlier messages."""
    return " ".join(text.replace(">", " ").split())


def _new_lines(lines: list[str], history: str) -> list[str]:
    if not history:
        return lines
    return [line for line in lines if not line.strip() or _unmarked(line) not in history]


def _next_line(lines: list[str], index: int) -> str:
    """The first line with text from `index` on, if one is near."""
    return next((line.strip() for line in lines[index : index + 5] if line.strip()), "")


def _end_of_marked_lines(lines: list[str], index: int) -> int:
    while index < len(lines) and lines[index].lstrip().startswith(">"):
        index += 1
    return index


def _continues_quote(lines: list[str], index: int, history: str) -> bool:
    """A quoted line that was wrapped on its way has no mark on its second part."""
    above = lines[index - 1] if index > 0 else ""
    if not above.startswith(">") or len(_unmarked(above)) < _MIN_WRAPPED_CHARACTERS:
        return False
    return _unmarked(f"{above} {lines[index]}") in history


def _is_quote(lines: list[str], start: int, stop: int, history: str) -> bool:
    """Whether some marked lines are a quote, and not "> 5 items", a prompt or a program's output."""
    inner = [line.lstrip("> \t") for line in lines[start:stop]]
    text = _unmarked(" ".join(inner))
    if not text:
        return len(lines) > 1
    if len(text) >= 10 and text[:100] in history:
        return True
    if any(_introduction_length(inner, index) for index in range(len(inner))):
        return True
    above = [line.strip() for line in lines[max(start - 3, 0) : start] if line.strip()]
    follows_own_words = bool(above) and not above[-1].endswith(":")
    is_prose = sum(line.rstrip().endswith((".", ",", "?", "!")) for line in inner) >= 2
    is_last = not _next_line(lines, stop)
    return len(inner) >= _MIN_UNINTRODUCED_LINES and is_prose and follows_own_words and is_last


def _introduction_length(lines: list[str], index: int, history: str = "") -> int:
    """How many lines from `index` on introduce an earlier mail. It is 0 if they do not."""
    line = lines[index].strip()
    if not line or len(line) > _MAX_HEADER_CHARACTERS:
        return 0
    is_ruled = (line.startswith("--") and line.strip("- ")) or "above this line" in line
    if is_ruled and (_CUT_HERE.fullmatch(line) or _is_known_introduction(line)):
        return 1
    return _header_block_length(lines, index) or _attribution_length(lines, index, history)


def _attribution_length(lines: list[str], index: int, history: str) -> int:
    """The number of lines in an "On Monday, Ana wrote:", which may be wrapped. It is 0 if there is none."""
    for length in (1, 2):
        text = " ".join(line.strip() for line in lines[index : index + length])
        if not text.endswith((":", "：")) or len(text) > _MAX_HEADER_CHARACTERS:
            continue
        below = _next_line(lines, index + length)
        quote_follows = below.startswith(">") or (len(below) >= 10 and _unmarked(below) in history)
        if _is_known_introduction(text) and (
            quote_follows or _STAMPED.search(text) or _header_block_follows(lines, index + length)
        ):
            if length == 2 and _is_known_introduction(lines[index + 1].strip()):
                return 0  # The second line is whole by itself, so the first is the writer's.
            return length
        # In any language, a line will do that names a time or an address and leads to a quote.
        if length == 1 and quote_follows and (_WROTE.search(text) or len(_DATED.findall(text)) >= 2):
            return 1
    return 0


def _is_known_introduction(line: str) -> bool:
    return len(quotequail.quote(line)) > 1 or any(pattern.match(line) for pattern in _other_attributions())


def _header_block_follows(lines: list[str], index: int) -> bool:
    return any(_header_block_length(lines, start) for start in range(index, min(index + 3, len(lines))))


def _header_block_length(lines: list[str], index: int) -> int:
    """The number of lines in a block such as Outlook's From, Sent, To and Subject. It is 0 if there is none.

    A journey has a From, a To and a Date too, but no address or subject.
    """
    if _field_name(lines[index]) not in _SENDER_FIELDS:
        return 0
    names = set()
    length = 0
    for offset, line in enumerate(lines[index : index + 12]):
        name = _field_name(line)
        if name in _FIELDS:
            names.add(name)
            length = offset + 1
        elif offset > length:  # One line may be blank, or carry on the field above.
            break
    has_address = "@" in lines[index]
    has_subject = not names.isdisjoint(_SUBJECT_FIELDS)
    is_dated = any(_STAMPED.search(line.replace("@", "")) for line in lines[index : index + length])
    is_sent = "sent" in names or (has_subject and len(names) > 2)
    signs_of_mail = [has_address, has_subject, is_dated, is_sent].count(True)
    return length if len(names) >= 2 and signs_of_mail >= 2 else 0


def _field_name(line: str) -> str:
    match = _FIELD.match(line)
    return match[1].casefold() if match else ""


@cache
def _other_attributions() -> list[re.Pattern[str]]:
    """mail-parser-reply's patterns for the languages that quotequail lacks."""
    return [
        re.compile(MAIL_LANGUAGES[code]["wrote_header"], re.I)
        for code in ("cs", "da", "fr", "it", "ja", "ko", "pl", "zh")
    ]
