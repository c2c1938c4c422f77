"""The memory that training holds at one and at ten times Fashion-MNIST. Linux only.

    python experiments/image_memory.py [--folder] [--steps N] [--images IDX_FILE]

Anonymous memory is what the process itself holds. Pages of a mapped file are left out, since the
system takes them back whenever it needs them.
"""

import argparse
import gzip
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

IMAGES = Path("/usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz")
TRAIN = "import gan_ratio, sys; a = sys.argv; gan_ratio.train(a[1], out=a[2], steps=int(a[3]))"


def write_set(images: np.ndarray, times: int, root: Path, folder: bool) -> Path:
    # Each copy is shifted, so that no image is a duplicate.
    copies = (np.roll(images, divmod(k, 4), axis=(1, 2)) for k in range(times))
    if not folder:
        np.save(root / "images.npy", np.concatenate(list(copies)))
        return root / "images.npy"
    for k, copy in enumerate(copies):
        (root / "images" / str(k)).mkdir(parents=True)
        for i, image in enumerate(copy):
            Image.fromarray(image).save(root / "images" / str(k) / f"{i}.png")
    return root / "images"


def peak_anonymous_mb(command: list[str]) -> float:
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            if found := re.search(r"RssAnon:\s+(\d+) kB", status):
                peak = max(peak, int(found[1]))
            time.sleep(0.02)
    if process.returncode:
        sys.exit("training failed")
    return peak * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--folder", action="store_true", help="PNG files in place of one .npy")
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--images", type=Path, default=IMAGES)
    args = parser.parse_args()
    raw = gzip.decompress(args.images.read_bytes())
    images = np.frombuffer(raw, np.uint8, offset=16).reshape(-1, 28, 28)

    print("| Images | Pixels (MB) | Peak anonymous memory (MB) | Seconds |\n|---|---|---|---|")
    for times in (1, 10):
        with tempfile.TemporaryDirectory() as root:
            source = write_set(images, times, Path(root), args.folder)
            start = time.perf_counter()
            command = [sys.executable, "-c", TRAIN, str(source), f"{root}/run", str(args.steps)]
            peak = peak_anonymous_mb(command)
            seconds = time.perf_counter() - start
        size = times * images.nbytes / 1e6
        print(f"| {times * len(images):,} | {size:.0f} | {peak:.0f} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
