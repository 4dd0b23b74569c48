"""HTML as plain text. A message that only speaks of HTML, or shows code, is left as it is."""

import html
import re
from collections.abc import Mapping

_BLOCKS = "html|head|body|div|p|table|tbody|tr|td|th|ul|ol|li|dl|dt|dd|blockquote|pre|h[1-6]|center|section|article"
_INLINE = "a|b|i|u|em|strong|span|font|code|small|sup|sub"
_ATTRIBUTES = r"""(?:\s[^<>=]{0,80}=[^<>]*)?\s?/?"""
_OPENING = re.compile(rf"<!doctype html|<!--|<\?xml|<(?:{_BLOCKS}|{_INLINE}|meta|style|img|br){_ATTRIBUTES}>", re.I)
_CLOSED = re.compile(rf"</(?:{_BLOCKS}|{_INLINE}|style)>|<br ?/?>|<img\s", re.I)
_UNCLOSED_PARAGRAPH = re.compile(r"<p>\w", re.I)
_AMID_TEXT = re.compile(rf"</(?:{_INLINE})>|\S<br ?/?>|<br ?/?>[<\w\n]|</(?:{_BLOCKS})>\s*(?:<|$)", re.I)
_BREAK_IN_PROSE = re.compile(r"\w[.,!?](?:<br ?/?>)+\w|\w:\s{0,2}<[uo]l>\s{0,9}<li>", re.I)
_LAYOUT = re.compile(rf"<(?:{_BLOCKS}|br)\b", re.I)
_SPEAKS_OF_HTML = re.compile(r"(?i)\b(?:html|xml|css|jsx|tags?|markup|snippet|render\w*|element|entity|escap\w+)\b")
_SHOWN = re.compile(rf"(?:[:?=]\s{{1,4}}|[(\"']|return )<(?:{_BLOCKS})\b", re.I)
_TYPED_TAGS = re.compile(r"`[^`\n]*`|(?:</?[a-zA-Z!?][^<>@]*>)+")
_TAG = re.compile(r"<[^<>]*>")
_ENTITY = re.compile(
    r"&(?:amp;)*(amp|lt|gt|quot|apos|nbsp|[lr][sd]quo|[mn]dash|hellip|euro|szlig|#\d{1,7}|#x[\da-fA-F]{1,6}|\w(?:uml|acute|grave|circ|tilde|cedil));"
)

_UNSEEN = {"head", "title", "style", "script", "template"}
_HIDDEN = re.compile(r"display:\s*none", re.I)
_PARAGRAPHS = {"p", "blockquote", "pre", "table", "hr", "h1", "h2", "h3", "h4", "h5", "h6"}
_LINES = {*_BLOCKS.split("|"), "footer", "header", "address"} - {"td", "th"}
_HISTORY = re.compile(r"gmail_quote|protonmail_quote|\bcite\b")


def may_hold(text: str) -> bool:
    return "<" in text or ("&" in text and ";" in text)


def plain_spaces(text: str) -> str:
    """Mail programs and clocks put spaces that do not break into the lines that are looked for."""
    return text.replace("\xa0", " ").replace("\u202f", " ")


def without_markup(text: str) -> str:
    """Quotes and signatures get the marks that they have in plain mail."""
    if not may_hold(text):
        return text
    if _is_html(text):
        return from_html(text, keep_lines=not (_is_document(text) and _LAYOUT.search(text)))
    return text if _is_about_code(text) else _ENTITY.sub(lambda match: html.unescape(f"&{match[1]};"), text)


def _is_html(text: str) -> bool:
    return (
        _is_document(text)
        or bool(_BREAK_IN_PROSE.search(text) and "`" not in text)
        or bool(_AMID_TEXT.search(text) and not _is_about_code(text))
    )


def _is_document(text: str) -> bool:
    return bool(_OPENING.match(text.lstrip()) and (_CLOSED.search(text) or _UNCLOSED_PARAGRAPH.match(text)))


def _is_about_code(text: str) -> bool:
    """It has backticks, names the language, or leads up to a block as "Why does this fail: <div>a</div>" does."""
    return bool("`" in text or _SPEAKS_OF_HTML.search(_TAG.sub("", text)) or _SHOWN.search(text.partition(">")[0]))


def from_html(document: str, keep_lines: bool = False) -> str:
    from lxml import etree  # most logs hold no HTML

    writer = _Writer(keep_lines)
    # An address in angle brackets would pass for a tag.
    escaped = re.sub(r"<(?=[\w.+-]{1,64}@|https?:)", "&lt;", document.replace("\0", ""))
    parser = etree.HTMLParser(target=writer, encoding="utf-8", huge_tree=True)
    text = str(etree.fromstring(f"<html>{escaped}".encode(errors="replace"), parser))
    # Tags that the writer typed are marked as code, or a second cleaning would take them for markup.
    return (
        _TYPED_TAGS.sub(lambda match: match[0] if match[0][0] == "`" else f"`{match[0]}`", text)
        if _is_html(text)
        else text
    )


class _Writer:
    """Takes lxml's parsing events, and writes the text that a reader would see."""

    def __init__(self, keep_lines: bool) -> None:
        self.keep_lines = keep_lines
        self.pieces: list[str] = []
        self.owed = 0  # line breaks before the next text
        self.depth = 0
        self.hidden_at = 0  # the depth of the element whose content is left out
        self.open = {"blockquote": 0, "pre": 0}

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        self.depth += 1
        if self.hidden_at:
            return
        self._break_at(tag)
        labels = " ".join(attributes.get(key, "") for key in ("class", "id", "type")).lower()
        if tag in _UNSEEN or _HIDDEN.search(attributes.get("style", "")):
            self.hidden_at = self.depth
        elif tag == "blockquote" and (_HISTORY.search(labels) or not self._leads_on()):
            self._write_line(">")
            self.hidden_at = self.depth
        elif "signature" in labels and "prefix" not in labels:
            self._write_line("-- ")
        elif tag == "br":
            self.owed += 1
        elif tag in self.open:
            self.open[tag] += 1

    def end(self, tag: str) -> None:
        if not self.hidden_at:
            self._break_at(tag)
            if self.open.get(tag):
                self.open[tag] -= 1
        elif self.hidden_at == self.depth:
            self.hidden_at = 0
        self.depth -= 1

    def data(self, text: str) -> None:
        if self.hidden_at:
            return
        if not (self.open["pre"] or self.keep_lines):
            text = re.sub(r"\s+", " ", text)
        if self.owed and not text.strip():
            return
        if self.owed:
            self.pieces.append("\n" * self.owed + ("> " if self.open["blockquote"] else ""))
            self.owed = 0
        self.pieces.append(text)

    def close(self) -> str:
        return "".join(self.pieces)

    def _leads_on(self) -> bool:
        """As "The error says:" does, to a quote that is a part of the message."""
        return "".join(self.pieces[-3:]).rstrip().endswith(":")

    def _write_line(self, line: str) -> None:
        self.pieces.append(f"\n{line}")
        self.owed = 1

    def _break_at(self, tag: str) -> None:
        if tag in _PARAGRAPHS:
            self.owed = 2
        elif tag in _LINES:
            self.owed = max(self.owed, 1)
        elif tag in ("td", "th"):
            self.data(" ")
