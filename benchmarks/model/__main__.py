"""Measure the default model, walk-forward, against its targets.

python -m benchmarks.model                   # everything
python -m benchmarks.model fair --seeds 4    # one part, on fewer seeds
"""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from benchmarks.model import real, simulated
from probbot.settings.engine import Settings

_PARTS = ("real", "planted", "fair")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", nargs="?", choices=_PARTS, help="default: all three")
    parser.add_argument("--seeds", type=int, help="default: 20 for fair, 10 for planted")
    parser.add_argument("--first-seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=1, help="parallel simulations")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--refresh", default="1h", help='for simulations; "1d" is much quicker')
    options = parser.parse_args()
    settings = Settings(time={"refresh": options.refresh})
    parts = [options.part] if options.part else _PARTS

    def get_seeds(default_count: int) -> range:
        return range(options.first_seed, options.first_seed + (options.seeds or default_count))

    if "real" in parts:
        real.report_datasets(options.data)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
        if "planted" in parts:
            simulated.report_planted(pool, get_seeds(10), settings)
        if "fair" in parts:
            simulated.report_fair(pool, get_seeds(20), settings)


if __name__ == "__main__":
    main()
