"""A model's Markdown as HTML that runs nothing and loads nothing."""

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("https://", "http://", "mailto:"))


_PARSER = _Parser("js-default", {"html": False, "breaks": True}).disable("image")


def markdown(text: str) -> Markup:
    tokens = _PARSER.parse(text)
    for block in tokens:
        for token in (block, *(block.children or ())):
            _adjust(token)
    return Markup(_PARSER.renderer.render(tokens, _PARSER.options, {}))


def _adjust(token: Token) -> None:
    if token.type == "link_open":
        token.attrs |= {"title": token.attrs["href"], "target": "_blank", "rel": "noreferrer"}
    elif token.attrs.pop("style", "") == "text-align:right":  # the page allows no inline style
        token.attrs["class"] = "end"
