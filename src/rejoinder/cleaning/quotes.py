"""Quoted history in mail. quotequail and mail-parser-reply know the lines with which mail programs introduce it.

Both would cut a message at such a line. Here it is only a witness, so that answers below and between quotes are kept.
"""

import re
from collections.abc import Sequence
from functools import cache

import quotequail
from mailparser_reply.constants import MAIL_LANGUAGES

_LONGEST_HEADER = 250  # characters. The libraries' patterns are slow on long lines
_COMPARED = 5000  # characters of each earlier message
_WRAPPED = 40  # characters of a line that is long enough to have been wrapped
_QUOTED_BLOCK = 3  # lines that make a closing block a quote, though nothing introduces it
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
    said = _bare(" ".join(message[:_COMPARED] for message in earlier))
    passages: list[list[str]] = [[]]
    is_mail = in_code = has_words = has_read_on = False
    index = 0
    while index < len(lines):
        line = lines[index].strip()
        in_code ^= line.count("```") % 2 == 1
        if not line or in_code:
            passages[-1].append(lines[index])
            index += 1
        elif line[0] == ">":
            stop = _end_of_quote(lines, index)
            if is_mail or _is_quote(lines, index, stop, said):
                passages.append([])
            else:
                passages[-1] += lines[index:stop]
                has_words = True
            index = stop
        elif _carries_on_quote(lines, index, said):
            index += 1
        elif length := _introduction(lines, index, said):
            index += length
            is_mail = True
            if not _next_line(lines, index).startswith(">"):  # all the rest is history, with no marks
                points_below = not has_read_on and _POINTS_BELOW.search("\n".join(passages[-1]))
                if has_words and not points_below:
                    break
                # What is new in it is a forwarded request, or answers written into it.
                lines[index:] = _news(lines[index:], said)
                said = ""
                has_words = False
                has_read_on = True
        else:
            passages[-1].append(lines[index])
            has_words = has_words or not _RULE.fullmatch(line)
            index += 1
    if is_mail:
        passages = [[line for line in passage if not _RULE.fullmatch(line.strip())] for passage in passages]
    return ["\n".join(passage) for passage in passages]


def _bare(text: str) -> str:
    return " ".join(text.replace(">", " ").split())


def _news(lines: list[str], said: str) -> list[str]:
    return [line for line in lines if not line.strip() or _bare(line) not in said] if said else lines


def _next_line(lines: list[str], index: int) -> str:
    return next((line.strip() for line in lines[index : index + 5] if line.strip()), "")


def _end_of_quote(lines: list[str], index: int) -> int:
    while index < len(lines) and lines[index].lstrip().startswith(">"):
        index += 1
    return index


def _carries_on_quote(lines: list[str], index: int, said: str) -> bool:
    """A quoted line that was wrapped on its way has no mark on its second part."""
    is_below_one = index > 0 and lines[index - 1].startswith(">") and len(_bare(lines[index - 1])) >= _WRAPPED
    return is_below_one and _bare(f"{lines[index - 1]} {lines[index]}") in said


def _is_quote(lines: list[str], start: int, stop: int, said: str) -> bool:
    """Unlike "> 5 items", a prompt or a program's output."""
    inner = [line.lstrip("> \t") for line in lines[start:stop]]
    words = _bare(" ".join(inner))
    if not words:
        return len(lines) > 1
    if len(words) >= 10 and words[:100] in said:
        return True
    if any(_introduction(inner, index) for index in range(len(inner))):
        return True
    above = next((line.strip() for line in reversed(lines[max(start - 3, 0) : start]) if line.strip()), ":")
    is_prose = sum(line.rstrip().endswith((".", ",", "?", "!")) for line in inner) >= 2
    return len(inner) >= _QUOTED_BLOCK and is_prose and not above.endswith(":") and not _next_line(lines, stop)


def _introduction(lines: list[str], index: int, said: str = "") -> int:
    """How many lines from here on introduce an earlier mail. 0 if they do not."""
    line = lines[index].strip()
    if len(line) > _LONGEST_HEADER or not line:
        return 0
    is_ruled = (line.startswith("--") and line.strip("- ")) or "above this line" in line
    if is_ruled and (_CUT_HERE.fullmatch(line) or _is_known(line)):
        return 1
    if fields := _header_block(lines, index):
        return fields
    for length in (1, 2):  # it may be wrapped
        written = " ".join(part.strip() for part in lines[index : index + length])
        if not written.endswith((":", "：")) or len(written) > _LONGEST_HEADER:
            continue
        below = _next_line(lines, index + length)
        is_marked = below.startswith(">") or (len(below) >= 10 and _bare(below) in said)
        if _is_known(written) and (
            is_marked or _STAMPED.search(written) or _header_block_follows(lines, index + length)
        ):
            return length if length == 1 or not _is_known(lines[index + 1].strip()) else 0
        # In any language, a line that names a time or an address and leads to a quote.
        if length == 1 and is_marked and (_WROTE.search(written) or len(_DATED.findall(written)) >= 2):
            return 1
    return 0


def _is_known(line: str) -> bool:
    return len(quotequail.quote(line)) > 1 or any(pattern.match(line) for pattern in _attributions())


def _header_block_follows(lines: list[str], index: int) -> bool:
    return any(_header_block(lines, start) for start in range(index, min(index + 3, len(lines))))


def _header_block(lines: list[str], index: int) -> int:
    """Outlook's From, Sent, To and Subject. A journey has a From, a To and a Date too, but no address or subject."""
    if _field_name(lines[index]) not in _SENDER_FIELDS:
        return 0
    names = set()
    length = 0
    for offset, line in enumerate(lines[index : index + 12]):
        if (name := _field_name(line)) in _FIELDS:
            names.add(name)
            length = offset + 1
        elif offset > length:  # one line may be blank, or carry on the field above
            break
    has_address = "@" in lines[index]
    has_subject = not names.isdisjoint(_SUBJECT_FIELDS)
    is_dated = any(_STAMPED.search(line.replace("@", "")) for line in lines[index : index + length])
    is_sent = "sent" in names or (has_subject and len(names) > 2)
    return length if len(names) >= 2 and [has_address, has_subject, is_dated, is_sent].count(True) >= 2 else 0


def _field_name(line: str) -> str:
    return match[1].casefold() if (match := _FIELD.match(line)) else ""


@cache
def _attributions() -> list[re.Pattern[str]]:
    """Those of the languages that quotequail lacks."""
    return [
        re.compile(MAIL_LANGUAGES[code]["wrote_header"], re.I)
        for code in ("cs", "da", "fr", "it", "ja", "ko", "pl", "zh")
    ]
