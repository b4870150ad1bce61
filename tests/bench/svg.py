"""Boxes and text as a small SVG file, on white, so that it also reads on a dark page."""

from html import escape


class Drawing:
    def __init__(self, width: float) -> None:
        self.width = width
        self.elements: list[str] = []

    def box(self, x: float, y: float, width: float, height: float, colour: str) -> None:
        self.elements.append(f'<path fill="{colour}" d="M{x:.1f} {y:.1f}h{width:.1f}v{height:.1f}h{-width:.1f}"/>')

    def text(self, x: float, y: float, words: str, *, anchor: str = "", colour: str = "", bold: bool = False) -> None:
        style = {"text-anchor": anchor, "fill": colour, "font-weight": "bold" if bold else ""}
        attributes = "".join(f' {name}="{value}"' for name, value in style.items() if value)
        self.elements.append(f'<text x="{x:.0f}" y="{y:.0f}"{attributes}>{escape(words)}</text>')

    def finish(self, height: float) -> str:
        size = f'width="{self.width:.0f}" height="{height:.0f}"'
        opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {self.width:.0f} {height:.0f}"'
        return "\n".join([f'{opening} font-family="sans-serif" font-size="12">', f'<rect {size} fill="#fff"/>',
                          *self.elements, "</svg>\n"])
