"""Make the pictures in docs/images again. The report's needs playwright, and chromium on PATH.

The argument is a Parquet file with the columns `text` and `vector`, for the report's picture.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

PROJECT = Path(__file__).resolve().parents[1]
MOST_BYTES = 200_000
DIGITS = ["-c", str(PROJECT / "configs" / "digits.yaml"), "-r", "digits"]
CLUSTERED = [*DIGITS[:2], "-r", "clustered", "-s", "cluster.k=10"]
ROLL = ["-r", "roll", "-s", "data.generate.name=roll_c", "-s", "train.nodes=300"]
PLOTS = {
    "overview": [*DIGITS, "run", "plot", "--dpi", "110"],
    "layout": [*DIGITS, "plot", "--kind", "layout", "--dpi", "80"],
    "mesh": [*ROLL, "run", "plot", "--kind", "mesh", "--angle", "72", "-60", "--dpi", "100"],
    "embedding": ["-r", "roll", "plot", "--kind", "embedding", "--dpi", "100"],
    "components": ["-r", "roll", "plot", "--kind", "components", "--dpi", "120"],
    "clusters": [*CLUSTERED, "run", "plot", "--kind", "clusters", "--dpi", "80"],
}


def photograph(report: Path, picture: Path) -> None:
    """Show the whole map, with the rows of one node in the panel."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1380, "height": 850})
        page.goto(report.as_uri())
        page.locator("#node h2").wait_for()
        page.locator("#frame").click(position={"x": 900, "y": 545})
        page.mouse.move(0, 0)
        page.screenshot(path=picture)


def publish(picture: Path) -> None:
    """With a palette only if it must be, since that shifts the colours a little."""
    target = PROJECT / "docs" / "images" / picture.name
    image = Image.open(picture).convert("RGB")
    image.save(target, optimize=True)
    if target.stat().st_size > MOST_BYTES:
        image.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1).save(target, optimize=True)
    print(f"{target}: {target.stat().st_size:,} bytes")
    if target.stat().st_size > MOST_BYTES:
        sys.exit(f"That is over {MOST_BYTES:,} bytes. Lower its --dpi.")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for stem, arguments in PLOTS.items():
            call = [sys.executable, "-m", "hisosom_cli", "-q", *arguments, "-o", f"{stem}.png"]
            subprocess.run(call, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        table = ["-d", str(Path(sys.argv[1]).resolve()), "-r", "texts"]
        call = [
            sys.executable,
            "-m",
            "hisosom_cli",
            "-q",
            *table,
            "run",
            "report",
            "--text",
            "text",
        ]
        subprocess.run(call, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        photograph(folder / "texts" / "report.html", folder / "report.png")
        for picture in sorted(folder.glob("*.png")):
            publish(picture)


if __name__ == "__main__":
    main()
