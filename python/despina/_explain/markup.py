"""HTML in which a string is text unless it is marked otherwise."""

from __future__ import annotations

import html
from collections.abc import Iterable


class Markup(str):
    pass


Content = str | Iterable["Content"]


def join(content: Content) -> Markup:
    if isinstance(content, str):
        return content if isinstance(content, Markup) else Markup(html.escape(content))
    return Markup("".join(map(join, content)))


def tag(name: str, *content: Content, **attributes: object) -> Markup:
    """`kind` is the class. Attributes that are None are left out."""
    written = "".join(
        f' {"class" if key == "kind" else key}="{html.escape(str(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Markup(f"<{name}{written}>{join(content)}</{name}>")
