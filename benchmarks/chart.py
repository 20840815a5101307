"""A bar chart of tasks a second, in SVG."""

_WIDTH, _LABELS, _ROW = 720, 170, 22


def bars(groups: dict[str, dict[str, float]]) -> str:
    parts, y = [], 8
    for title, values in groups.items():
        parts.append(f'<text x="12" y="{(y := y + 26) - 6}" font-weight="bold">{title}, tasks/s</text>')
        for name, value in sorted(values.items(), key=lambda pair: -pair[1]):
            length = (_WIDTH - _LABELS - 70) * value / max(values.values())
            colour = "#4f46e5" if "Taskloom" in name else "#a7adb8"
            parts += [
                f'<text x="{_LABELS - 8}" y="{y + 15}" text-anchor="end">{name}</text>',
                f'<rect x="{_LABELS}" y="{y + 3}" width="{length:.1f}" height="{_ROW - 6}" rx="2" fill="{colour}"/>',
                f'<text x="{_LABELS + length + 6:.1f}" y="{y + 15}">{value:,.0f}</text>',
            ]
            y += _ROW
    frame = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {y + 12}" font-family="sans-serif"'
    frame += ' font-size="13">'
    return "\n".join([frame, '<rect width="100%" height="100%" fill="#fff"/>', *parts, "</svg>\n"])
