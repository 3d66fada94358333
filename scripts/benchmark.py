#!/usr/bin/env python
"""Race hisosom against its rivals, and print the tables of docs/benchmarks.md. Linux only.

Needs the `bench` extra, Debian's dataset-fashion-mnist, about 10 GB of disk and a quiet machine.
"""

import argparse
import os
from pathlib import Path

from bench import datasets, rivals, scaling
from bench import material as m

TABLES = {"rivals": rivals, "scaling": scaling}
CASES = {case.__name__: case for table in TABLES.values() for case in table.CASES}
HEADER = "| Work | Against | Speed ratio | Seconds | Peak MiB | Quality |\n" + "|---" * 6 + "|"
# Beyond AVX2, SuperKMeans has only the kernels of OpenBLAS and, for its 8-bit mode, of ruy.
AVX2_ONLY = {
    "BENCH_AVX2": "1",
    "RUY_PATHS": "0x20",
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+f16c,+lzcnt,+popcnt",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "OPENBLAS_CORETYPE": "Haswell",
    "FAISS_SIMD_LEVEL": "AVX2",
}


def parse():
    cases = "\n".join(
        f"\n{name}:\n" + "\n".join(f"  {case.__name__:12} {case.__doc__}" for case in table.CASES)
        for name, table in TABLES.items()
    )
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=cases, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add, absolute = parser.add_argument, lambda text: Path(text).absolute()
    add("cases", nargs="*", default=["rivals"], help="cases, or whole tables; default: rivals")
    add("--sets", nargs="+", choices=datasets.DATASETS, default=list(datasets.DATASETS))
    add("--rounds", type=int, default=3)
    add("--folder", type=absolute, default="runs/benchmark", help="for the models and results")
    add("--data", type=absolute, help="for the four data sets; default: the folder")
    add("--cpu-time", action="store_true", help="take CPU time, on a machine that is not quiet")
    add("--avx2", action="store_true", help="hold both sides to AVX2, on a CPU that has more")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES) - set(TABLES):
        parser.error(f"there is no case {unknown.pop()}")
    options.data = options.data or options.folder
    options.tables = [
        [case for case in table.CASES if {name, case.__name__} & set(options.cases)]
        for name, table in TABLES.items()
    ]
    return options


def markdown(line):
    ratio, ours, theirs = line.figures
    seconds = f"{ours.seconds:.3g} / {theirs.seconds:.3g}" if ours else ""
    memory = f"{ours.mebibytes:,.0f} / {theirs.mebibytes:,.0f}" if ours else ""
    work = line.work.replace(" x ", " \N{MULTIPLICATION SIGN} ")
    return f"| {work} | {line.against} | **{ratio:.3g}** | {seconds} | {memory} | {line.quality} |"


def main():
    options = parse()
    for folder in options.folder, options.data:
        folder.mkdir(parents=True, exist_ok=True)
    os.chdir(options.folder)
    # An installed package has its byte code, and so must a checkout, even a read-only one.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["PYTHONPYCACHEPREFIX"] = str(options.folder / "byte-code")
    if options.cpu_time:
        os.environ["BENCH_CPU_TIME"] = "1"
    if options.avx2:
        os.environ |= AVX2_ONLY
    for data in m.blobs(5000), m.roll(10_000):  # fills the kernel cache for wide and narrow rows
        m.run(data, "small")
    for cases in filter(None, options.tables):
        print(f"\n{HEADER}")
        for case in cases:
            for line in case(options):
                print(markdown(line), flush=True)


if __name__ == "__main__":
    main()
