"""Kill a three-level run at random moments, resume it, and compare it with an unbroken run.

    python scripts/kill_and_resume.py [--kills 50] [--signal KILL] [-- HISOSOM OPTIONS]

Each trial starts in an empty folder. The moments are uniform over the time in which the unbroken
run held its folder, since a kill before that finds nothing to break.
"""

import argparse
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import h5py

STAGES = ("data", "graph", "embedding", "level-1", "level-2", "level-3", "model", "eval")


def start(command: list[str], folder: Path) -> subprocess.Popen[str]:
    """Returns when the run has made its folder."""
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    process = subprocess.Popen([*command, "-r", str(folder)], text=True, **pipes)
    while not folder.exists() and process.poll() is None:
        time.sleep(0.002)
    return process


def finish(process: subprocess.Popen[str]) -> str:
    log = process.communicate()[1]
    if process.returncode:
        sys.exit(f"A run ended with {process.returncode}:\n{log}")
    return log


def contents(folder: Path) -> dict[str, bytes]:
    """The names in a folder, and every dataset of every artifact."""
    found = dict.fromkeys((path.name for path in folder.iterdir()), b"")
    for stage in STAGES:
        with h5py.File(folder / f"{stage}.h5") as file:
            names: list[str] = []
            file.visit(names.append)
            datasets = (name for name in names if isinstance(file[name], h5py.Dataset))
            found |= {f"{stage}/{name}": file[name][:].tobytes() for name in datasets}
    return found


def unbroken(command: list[str], folder: Path) -> tuple[dict[str, bytes], float]:
    for _ in "compile", "measure":
        shutil.rmtree(folder, ignore_errors=True)
        process, begun = start(command, folder), time.monotonic()
        finish(process)
    seconds = time.monotonic() - begun
    return contents(folder), seconds


def killed(command: list[str], folder: Path, delay: float, number: int) -> bool:
    shutil.rmtree(folder)
    process = start(command, folder)
    try:
        process.wait(delay)
    except subprocess.TimeoutExpired:
        process.send_signal(number)
    log = process.communicate()[1]
    if process.returncode not in (0, -signal.SIGKILL if number == signal.SIGKILL else 75):
        sys.exit(f"A run that got signal {number} ended with {process.returncode}:\n{log}")
    return process.returncode != 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--rows", type=int, default=400_000)
    parser.add_argument("--signal", choices=["KILL", "TERM", "INT", "USR1"], default="KILL")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("options", nargs="*", help="more of hisosom's, such as -j 2")
    given = parser.parse_args()
    data = f"data.generate={{name: roll_a, n_samples: {given.rows}}}"
    command = [sys.executable, "-m", "hisosom_cli", "-s", data, "-s", "train.nodes=60"]
    command += ["-s", "refine.nodes=[60,16]", *given.options]
    command += ["graph", "embed", "train", "refine", "eval"]
    chance, during, different, resumed = random.Random(given.seed), Counter(), 0, 0
    number = signal.Signals[f"SIG{given.signal}"]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary, "run")
        wanted, seconds = unbroken(command, folder)
        while during.total() < given.kills:
            if not killed(command, folder, chance.uniform(0, seconds), number):
                continue  # it was quicker this time, and does not count
            stage = next((s for s in STAGES if not (folder / f"{s}.h5").exists()), "exit")
            during[stage] += 1
            resumed += "resuming after" in finish(start(command, folder))
            same = contents(folder) == wanted
            different += not same
            print(f"kill {during.total()}, in {stage}: {'equal' if same else 'DIFFERENT'}")
    print("kills by stage:", ", ".join(f"{s} {during[s]}" for s in (*STAGES, "exit")))
    print(f"{given.kills - different} of {given.kills} equal; {resumed} resumed inside a level")
    sys.exit(different > 0)


if __name__ == "__main__":
    main()
