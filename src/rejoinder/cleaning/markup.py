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
    """Replace non-breaking spaces, which mail programs and clocks put into the lines that cleaning looks for."""
    return text.replace("\xa0", " ").replace("\u202f", " ")


def toggles_code_block(line: str) -> bool:
    """Whether a line opens or closes a fenced block of code."""
    return line.count("```") % 2 == 1


def without_markup(text: str) -> str:
    """A message without its HTML tags and entities, unless it is about them."""
    if not may_hold(text):
        return text
    if _is_html(text):
        tags_break_lines = _is_document(text) and _LAYOUT.search(text) is not None
        return from_html(text, keep_lines=not tags_break_lines)
    if _is_about_code(text):
        return text
    return _ENTITY.sub(lambda match: html.unescape(f"&{match[1]};"), text)


def from_html(document: str, keep_lines: bool = False) -> str:
    """The text that a reader would see. Quotes and signatures get the marks that they have in plain mail."""
    from lxml import etree  # Most logs hold no HTML.

    # An address in angle brackets would pass for a tag.
    escaped = re.sub(r"<(?=[\w.+-]{1,64}@|https?:)", "&lt;", document.replace("\0", ""))
    parser = etree.HTMLParser(target=_TextWriter(keep_lines), encoding="utf-8", huge_tree=True)
    text = str(etree.fromstring(f"<html>{escaped}".encode(errors="replace"), parser))
    if _is_html(text):  # The writer typed these tags. A second cleaning would remove them unless they are code.
        return _TYPED_TAGS.sub(_as_code, text)
    return text


def _as_code(match: re.Match[str]) -> str:
    return match[0] if match[0].startswith("`") else f"`{match[0]}`"


def _is_html(text: str) -> bool:
    return (
        _is_document(text)
        or bool(_BREAK_IN_PROSE.search(text) and "`" not in text)
        or bool(_AMID_TEXT.search(text) and not _is_about_code(text))
    )


def _is_document(text: str) -> bool:
    return bool(_OPENING.match(text.lstrip()) and (_CLOSED.search(text) or _UNCLOSED_PARAGRAPH.match(text)))


def _is_about_code(text: str) -> bool:
    """Whether the text has backticks, names the language, or leads up to a block, as in "Why: <div>a</div>"."""
    return bool("`" in text or _SPEAKS_OF_HTML.search(_TAG.sub("", text)) or _SHOWN.search(text.partition(">")[0]))


class _TextWriter:
    """Takes lxml's parsing events, and writes the text that a reader would see."""

    def __init__(self, keep_lines: bool) -> None:
        self.keep_lines = keep_lines
        self.pieces: list[str] = []
        self.pending_breaks = 0  # line breaks that are written once more text follows
        self.depth = 0
        self.hidden_depth = 0  # the depth of the element whose content is being left out, or 0
        self.open_counts = {"blockquote": 0, "pre": 0}

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        self.depth += 1
        if self.hidden_depth:
            return
        self._break_at(tag)
        labels = " ".join(attributes.get(key, "") for key in ("class", "id", "type")).lower()
        if tag in _UNSEEN or _HIDDEN.search(attributes.get("style", "")):
            self.hidden_depth = self.depth
        elif tag == "blockquote" and (_HISTORY.search(labels) or not self._introduces_a_quote()):
            self._write_line(">")
            self.hidden_depth = self.depth
        elif "signature" in labels and "prefix" not in labels:
            self._write_line("-- ")
        elif tag == "br":
            self.pending_breaks += 1
        elif tag in self.open_counts:
            self.open_counts[tag] += 1

    def end(self, tag: str) -> None:
        if not self.hidden_depth:
            self._break_at(tag)
            if self.open_counts.get(tag):
                self.open_counts[tag] -= 1
        elif self.hidden_depth == self.depth:
            self.hidden_depth = 0
        self.depth -= 1

    def data(self, text: str) -> None:
        if self.hidden_depth:
            return
        if not (self.open_counts["pre"] or self.keep_lines):
            text = re.sub(r"\s+", " ", text)
        if self.pending_breaks:
            if not text.strip():
                return
            quote_mark = "> " if self.open_counts["blockquote"] else ""
            self.pieces.append("\n" * self.pending_breaks + quote_mark)
            self.pending_breaks = 0
        self.pieces.append(text)

    def close(self) -> str:
        return "".join(self.pieces)

    def _introduces_a_quote(self) -> bool:
        """Whether the text so far ends as "The error says:" does, so that a quote after it belongs to the message."""
        return "".join(self.pieces[-3:]).rstrip().endswith(":")

    def _write_line(self, line: str) -> None:
        self.pieces.append(f"\n{line}")
        self.pending_breaks = 1

    def _break_at(self, tag: str) -> None:
        if tag in _PARAGRAPHS:
            self.pending_breaks = 2
        elif tag in _LINES:
            self.pending_breaks = max(self.pending_breaks, 1)
        elif tag in ("td", "th"):
            self.data(" ")
