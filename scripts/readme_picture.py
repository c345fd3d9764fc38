"""Joins the pictures that `make demo` leaves in demo/ into the README's docs/demo.jpg."""

from pathlib import Path

from PIL import Image

ROOT = Path(__file__).resolve().parent.parent
ROWS = [["rht", "hog", "blobs"], ["subtract", "normalize"]]
WIDTH = 1500
GAP = 8


def picture_of(name: str) -> Image.Image:
    picture = Image.open(ROOT / "demo" / f"{name}.png")
    # Its three frames, without the cut-outs below them.
    return picture.crop((0, 0, picture.width, 532)) if name == "subtract" else picture


def row_of(names: list[str]) -> Image.Image:
    """The pictures side by side, all as high as makes them fill the width."""
    pictures = [picture_of(name) for name in names]
    height = int((WIDTH - GAP * (len(names) - 1)) / sum(p.width / p.height for p in pictures))
    row = Image.new("RGB", (WIDTH, height), "white")
    left = 0
    for picture in pictures:
        width = round(height * picture.width / picture.height)
        row.paste(picture.resize((width, height), Image.Resampling.LANCZOS), (left, 0))
        left += width + GAP
    return row


def main() -> None:
    upper, lower = map(row_of, ROWS)
    sheet = Image.new("RGB", (WIDTH, upper.height + GAP + lower.height), "white")
    sheet.paste(upper)
    sheet.paste(lower, (0, upper.height + GAP))
    sheet.save(ROOT / "docs/demo.jpg", quality=80, subsampling=0, optimize=True)


if __name__ == "__main__":
    main()
