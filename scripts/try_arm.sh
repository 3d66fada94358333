#!/bin/sh
# Check the search against brute force, and train the digits, on an emulated 64-bit Arm CPU:
# scripts/try_arm.sh [FOLDER]. It needs Debian 12 with qemu-user and mmdebstrap, and .venv.
# FOLDER receives Arm's Python and packages. Compiling under emulation takes about ten minutes.
set -eu
cd "$(dirname "$0")/.."
arm=$(realpath -m "${1:-runs/arm}")

if [ ! -e "$arm/installed" ]; then
    mkdir -p "$arm"
    mmdebstrap --quiet --variant=extract --architectures=arm64 --skip=check/qemu \
        --include=python3.11,libstdc++6 bookworm "$arm/root"
    needs='import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"])'
    .venv/bin/pip install --quiet --target "$arm/packages" --only-binary :all: --python-version 3.11 \
        --platform manylinux_2_28_aarch64 --platform manylinux_2_27_aarch64 \
        --platform manylinux2014_aarch64 --constraint scripts/constraints.txt \
        $(.venv/bin/python -c "$needs")
    touch "$arm/installed"
fi

# LLVM would read this machine's own /proc/cpuinfo, so the emulated CPU's features are named.
export NUMBA_CPU_NAME=neoverse-n1 NUMBA_CPU_FEATURES=+neon,+dotprod
export PYTHONPATH="$arm/packages:$PWD" PYTHONPYCACHEPREFIX="$arm/byte-code" HISOSOM_CACHE_DIR="$arm/kernels"
python() { qemu-aarch64 -cpu neoverse-n1 -L "$arm/root" "$arm/root/usr/bin/python3.11" "$@"; }

python - <<'END'
import numpy as np
from hisosom_cli.neighbors.screen import dots
from hisosom_cli.neighbors.search import NodeIndex

assert dots._INSTRUCTION.step is dots._sdot
rng = np.random.default_rng(0)
for columns, nodes, gaps in (3, 2000, 0), (50, 300, 0), (50, 300, 0.2), (201, 1500, 0), (201, 1500, 0.2):
    x, rows = rng.normal(size=(nodes, columns)).astype(np.float32), rng.normal(size=(400, columns))
    rows[rng.random(rows.shape) < gaps] = np.nan
    truth = [np.nansum((row - x) ** 2, axis=1).argsort()[:10] for row in rows]
    assert np.array_equal(NodeIndex(x).nearest(rows, 10).node, truth)
    print(f"exact with sdot: {nodes} nodes of {columns} columns, {gaps:.0%} of the cells unknown")
END
rm -rf "$arm/run"
python -m hisosom_cli -q -j 1 -d data/digits.csv -r "$arm/run" run
