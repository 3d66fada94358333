"""Kill a three-level run at random moments, resume it, and compare it with an unbroken run.

    python scripts/kill_and_resume.py [--kills 200] [--signal KILL] [-- HISOSOM OPTIONS]

Trials alternate between a first night, in an empty folder, and a second, which has one more shard
and goes on from the first night's model. The moments are uniform over an unbroken run's time.
Each run is a fork of this process, which has the libraries loaded, so no kill is spent on imports.
"""

import argparse
import multiprocessing
import os
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from cluster.material import datasets, settings, write_shards

from hisosom_cli.cli import main as program

STAGES = ("data", "graph", "embedding", "level-1", "level-2", "level-3", "model", "eval")
SETTINGS = ("train.nodes=40", "refine.nodes=[24,8]", "cluster.k=4", "train.start=previous")
SHARDS = 5


class Night(NamedTuple):
    name: str
    arguments: list[str]
    folder: Path
    before: Path | None  # a copy of the folder as the night finds it

    def reset(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        if self.before:
            shutil.copytree(self.before, self.folder)

    def run(self, delay: float | None = None, number: int = signal.SIGKILL) -> tuple[int, str]:
        """The exit code and the log. After `delay` seconds, the run gets the signal."""
        log = self.folder.with_suffix(".log")
        process = multiprocessing.get_context("fork").Process(target=self._main, args=(log,))
        process.start()
        process.join(delay)
        if process.exitcode is None:
            os.kill(process.pid, number)
            process.join()
        # A signal may come before the program has set its handlers.
        if process.exitcode not in ((0,) if delay is None else (0, 75, -number)):
            sys.exit(f"A run ended with {process.exitcode}:\n{log.read_text()}")
        return process.exitcode, log.read_text() if log.exists() else ""

    def _main(self, log: Path) -> None:
        with log.open("w") as stream:
            for standard in 1, 2:
                os.dup2(stream.fileno(), standard)
        sys.argv[1:] = ["-r", str(self.folder), *self.arguments]
        program.main()

    def stage(self) -> str:
        """The first artifact that this night has not written yet."""
        for name in STAGES:
            now, old = self.folder / f"{name}.h5", (self.before or self.folder) / f"{name}.h5"
            if not now.exists() or (self.before and now.read_bytes() == old.read_bytes()):
                return name
        return "report"

    def contents(self) -> dict[str, object]:
        """The names in the folder, and every dataset of every artifact."""
        return {
            path.name: path.suffix == ".h5" and datasets(path) for path in self.folder.iterdir()
        }


def prepared_nights(work: Path, rows: int, options: list[str]) -> list[Night]:
    shards = write_shards(work / "shards", ".parquet", rows, SHARDS, described=True)
    named = [word for shard in shards for word in ("-d", str(shard))]
    common = [*settings(*SETTINGS), "--overwrite", "run"]
    first, second = [*named[:-2], *common], [*named, *common]
    for arguments in first, second:  # loads all that the forks will need
        if program.run_command_line(["-q", "-j", "1", "-r", str(work / "warm"), *arguments]):
            sys.exit(1)
    nights = [
        Night("first", [*options, *first], work / "run", None),
        Night("second", [*options, *second], work / "run", work / "yesterday"),
    ]
    nights[0].run()
    (work / "run").rename(work / "yesterday")
    return nights


def unbroken(night: Night) -> tuple[dict[str, object], float]:
    night.reset()
    begun = time.monotonic()
    night.run()
    seconds = time.monotonic() - begun
    return night.contents(), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--rows", type=int, default=150_000)
    parser.add_argument("--signal", choices=["KILL", "TERM", "INT", "USR1"], default="KILL")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("options", nargs="*", help="more of hisosom's, such as -j 2")
    given = parser.parse_args()
    moments, number = random.Random(given.seed), signal.Signals[f"SIG{given.signal}"]
    during, different, resumed = Counter(), 0, 0
    with tempfile.TemporaryDirectory() as temporary:
        nights = prepared_nights(Path(temporary), given.rows, given.options)
        references = [unbroken(night) for night in nights]
        while (done := during.total()) < given.kills:
            night, (wanted, seconds) = nights[done % 2], references[done % 2]
            night.reset()
            if not night.run(moments.uniform(0, seconds), number)[0]:
                continue  # it was quicker this time, and does not count
            during[stage := night.stage()] += 1
            resumed += "resuming after" in night.run()[1]
            found = night.contents()
            wrong = [name for name in found | wanted if found.get(name) != wanted.get(name)]
            different += bool(wrong)
            verdict = f"DIFFERENT {wrong}" if wrong else "equal"
            print(f"kill {done + 1}, {night.name} night, in {stage}: {verdict}", flush=True)
    print("kills by stage:", ", ".join(f"{s} {during[s]}" for s in (*STAGES, "report")))
    print(f"{given.kills - different} of {given.kills} equal; {resumed} resumed inside a level")
    sys.exit(different > 0)


if __name__ == "__main__":
    main()
