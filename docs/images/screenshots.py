"""Takes the screenshots in this directory: python docs/images/screenshots.py STORAGE

STORAGE holds the study of `structsearch run data/concrete.csv --target compressive_strength`. Needs Chromium.
"""

import io
import shutil
import sys
import threading
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page, sync_playwright

from structsearch.service.server import Server
from structsearch.service.settings import ServiceSettings

OUTPUT_DIRECTORY = Path(__file__).parent
REPORT_WIDTH = 920  # of each half of the report's image


def capture_region(page: Page, top: float, width: int, height: float) -> Image.Image:
    clip = {"x": 0, "y": top, "width": width, "height": height}
    return Image.open(io.BytesIO(page.screenshot(clip=clip, full_page=True)))


def save_image(image: Image.Image, name: str, method: Image.Quantize) -> None:
    """Quantize to 256 colors, which reduces the file to a third of its size."""
    image.convert("RGB").quantize(method=method).save(OUTPUT_DIRECTORY / name, optimize=True)


def get_element_top(page: Page, selector: str) -> float:
    return page.locator(selector).first.evaluate("element => element.getBoundingClientRect().top + scrollY")


def capture_service(page: Page, server: Server) -> None:
    page.set_viewport_size({"width": 1240, "height": 800})
    page.goto(f"{server.page_url}#study=concrete")
    page.get_by_text("90% interval").wait_for()
    save_image(
        capture_region(page, 0, 1240, get_element_top(page, ".card:has(.formats)") - 2),
        "service.png",
        Image.Quantize.MEDIANCUT,
    )


def capture_report(page: Page, server: Server) -> None:
    """Capture the top of the report and, beside it, the last network diagram and the search's figures."""
    page.set_viewport_size({"width": REPORT_WIDTH, "height": 800})
    page.goto(f"{server.base_url}/studies/concrete/report")
    right_top = get_element_top(page, "#network figure:last-of-type") - 20
    left = capture_region(page, 0, REPORT_WIDTH, get_element_top(page, "#fit") - 5)
    right = capture_region(page, right_top, REPORT_WIDTH, get_element_top(page, "#search h3") - right_top - 20)
    combined_image = Image.new("RGB", (2 * REPORT_WIDTH, max(left.height, right.height)), "white")
    combined_image.paste(left)
    combined_image.paste(right, (REPORT_WIDTH, 0))
    save_image(combined_image, "report.png", Image.Quantize.FASTOCTREE)  # keeps the strategies' colors distinct


def main() -> None:
    server = Server(sys.argv[1], ServiceSettings(port=0))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        capture_service(page, server)
        capture_report(page, server)


if __name__ == "__main__":
    main()
