"""SVG primitives for all plots. User text is escaped here."""

import re
from html import escape

PALETTE = (
    "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9",
    "#d55e00", "#8c6bb1", "#b8b000", "#7f7f7f", "#8c510a",
)  # fmt: skip
TEXT_COLOUR, GUIDE_COLOUR = "#222", "#bbb"
FONT_SIZE, CHARACTER_WIDTH = 12, 7.0


def get_colour(index: int) -> str:
    return PALETTE[index % len(PALETTE)]


def render_element(tag: str, *children: str, **attributes: object) -> str:
    """Return an element around `children`, which are markup. `_` in attribute names becomes `-`."""
    values = {
        name: round(value, 1) if isinstance(value, float) and value > 1 else value
        for name, value in attributes.items()
    }
    attribute_text = "".join(
        f' {name.replace("_", "-")}="{_escape_xml(value)}"' for name, value in values.items()
    )
    return f"<{tag}{attribute_text}>{''.join(children)}</{tag}>"


def render_text(
    x: float, y: float, content: object, anchor: str = "start", **attributes: object
) -> str:
    return render_element("text", _escape_xml(content), x=x, y=y, text_anchor=anchor, **attributes)


def render_heading(x: float, y: float, content: object) -> str:
    return render_text(x, y, content, font_weight="bold", font_size=14)


def render_tooltip(content: object) -> str:
    return render_element("title", _escape_xml(content))


def truncate_text(content: object, max_length: int = 40) -> str:
    return str(content) if len(str(content)) <= max_length else f"{str(content)[: max_length - 1]}…"


def render_document(width: float, height: float, parts: list[str], title: str) -> str:
    """Return a complete SVG document, which can be saved as a file or embedded in HTML."""
    width, height = round(width), round(height)
    background = render_element("rect", width=width, height=height, fill="white")
    return render_element(
        "svg", render_tooltip(title), background, "\n".join(parts),
        xmlns="http://www.w3.org/2000/svg", viewBox=f"0 0 {width} {height}", width=width,
        height=height, role="img", font_family="sans-serif", font_size=FONT_SIZE, fill=TEXT_COLOUR,
    )  # fmt: skip


def _escape_xml(value: object) -> str:
    """Escape `value`, replacing the control characters that XML 1.0 forbids with U+FFFD."""
    return escape(re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", "\ufffd", str(value)))
