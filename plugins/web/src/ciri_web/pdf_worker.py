"""Prints the text of the PDF on standard input. A stranger's PDF may crash or hang PDFium, so it runs apart."""

import sys

import pypdfium2  # type: ignore[import-untyped]


def main() -> None:
    try:
        for number, page in enumerate(pypdfium2.PdfDocument(sys.stdin.buffer.read()), start=1):
            if text := page.get_textpage().get_text_bounded().replace("\r\n", "\n").strip():
                sys.stdout.buffer.write(f"[page {number}]\n{text}\n\n".encode(errors="replace"))
    except pypdfium2.PdfiumError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
