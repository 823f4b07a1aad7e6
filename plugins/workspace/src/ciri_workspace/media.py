"""A script that turns a PDF or a picture into JSON: a text, and images as pairs of media type and base64."""

import base64
import io
import json
import sys

from PIL import Image, ImageOps

# Providers scale larger images down to about this, or refuse them.
_LONGEST_SIDE = 1568
_LARGEST_PNG = 1_000_000
_SCANS_A_CALL = 5
# A scan often carries a stamp or a page number as text.
_LEAST_TEXT = 40

Decoded = tuple[str, list[tuple[str, str]]]


def picture(path: str) -> Decoded:
    with Image.open(path) as image:
        description = f"A {image.format} image of {image.width} x {image.height} pixels."
        image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        return description, [_encoded(ImageOps.exif_transpose(image))]


def pdf(path: str, first: int, limit: int, column: int, room: int) -> Decoded:
    import pypdfium2  # type: ignore[import-untyped]

    document = pypdfium2.PdfDocument(path)
    total = len(document)
    if first > total:
        sys.exit(f"offset {first} is past the last page, which is {total}.")
    parts: list[str] = []
    images: list[tuple[str, str]] = []
    for number in range(first, total + 1):
        page, heading = document[number - 1], f"[Page {number} of {total}]"
        whole = page.get_textpage().get_text_bounded().replace("\r\n", "\n").strip()
        text = whole if parts else whole[column - 1 :]
        if parts and (len(text) > room or len(parts) == limit or len(images) == _SCANS_A_CALL):
            parts.append(f"[More follows. Go on with offset={number}.]")
            break
        if len(text) > room:
            rest = f"offset={number}, column={column + room}"
            return f"{heading}\n{text[:room]}\n[This page is longer. Go on with {rest}.]", []
        drawn = page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE, pypdfium2.raw.FPDF_PAGEOBJ_PATH])
        if len(whole) < _LEAST_TEXT and next(drawn, None):
            images.append(_encoded(page.render(scale=_LONGEST_SIDE / max(page.get_size())).to_pil()))
            heading += " Attached as an image."
        parts.append(f"{heading}\n{text}".strip())
        room -= len(parts[-1]) + 1
    return "\n".join(parts), images


def _encoded(image: Image.Image) -> tuple[str, str]:
    """PNG keeps a screenshot's text sharp; a photograph is too large that way."""
    kind, file = "png", io.BytesIO()
    image.convert("RGBA" if image.has_transparency_data else "RGB").save(file, kind)
    if file.tell() > _LARGEST_PNG:
        kind, file = "jpeg", io.BytesIO()
        image.convert("RGB").save(file, kind, quality=85)
    return f"image/{kind}", base64.b64encode(file.getvalue()).decode()


if __name__ == "__main__":
    kind, path, *numbers = sys.argv[1:]
    print(json.dumps(pdf(path, *map(int, numbers)) if kind == "pdf" else picture(path)))
