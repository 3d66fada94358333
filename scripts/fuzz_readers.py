"""Fuzz the parsing that is our own: text and its relatives, JSON's layouts, FCS and NPY headers.

    python scripts/fuzz_readers.py CORPUS -max_total_time=600 -rss_limit_mb=2000 -timeout=20

It needs atheris, and passes its options on to libFuzzer. CORPUS is a folder, which gets a few
seeds if it is new. An input's first byte chooses the file's ending, and its second the settings.
Each input must give rows or one InputError, for training and again as a query of itself. Any other
outcome is printed once for each place that it comes from, and its input is saved as finding-*.
"""

import io
import logging
import pkgutil
import sys
import tempfile
import traceback
from importlib import import_module
from pathlib import Path
from typing import Any

import atheris
import numpy as np
import pyarrow.compute
import sklearn.datasets  # noqa: F401

with atheris.instrument_imports(include=["hisosom_cli"]):
    from hisosom_cli.errors import InputError
    from hisosom_cli.io import readers
    from hisosom_cli.io.readers.formats import format_of

    for module in pkgutil.iter_modules(readers.__path__):
        import_module(f"{readers.__name__}.{module.name}")

ENDINGS = ("csv", "txt", "dat", "lrn", "arff", "json", "jsonl", "svm", "fcs", "npy")
SETTINGS: list[dict[str, Any]] = [
    {},
    {},
    {"header": True},
    {"header": False},
    {"decimal": ","},
    {"delimiter": "space"},
    {"transpose": True},
    {"skip": (2, "4-5"), "missing": ("***",)},
    {"compensate": True},
]
FCS_TEXT = (
    "/$BYTEORD/1,2,3,4/$DATATYPE/I/$PAR/2/$TOT/2/$P1N/A/$P1B/24/$P1R/1024/$P1E/4,1/$P2N/Time/"
    "$P2B/16/$P2R/9/$P2S//$SPILL/1,A,2/$BEGINDATA/250/$ENDDATA/259/"
)
TEXTS = {
    "csv": [
        'Title\n\nid,a,"b c",label\n,kg,%\n#1,"1,234.5",(2),"x\ny"\n# note\n2,NA,3,z\nTotal,1,2,\n',
        "sep=;\na;b;\n1,5;2 kg;\n1.000;3 kg;\n;;\n",
        "t,2001,2002,2003\nu,1,2,3\nv,4,5,9\n",
    ],
    "txt": ['"a" "b"\n"1" 0.5 "x\\"y"\n"2" 1.5e3 "z"\n', "# a\tb\n1\t\t2\n3\t4\n"],
    "dat": ["2 hexa\n#n a b\n1 x red weight=2\n3 4\n"],
    "lrn": ["% 2\n% 3\n% 9\t1\t3\n% Key\tA\tC\n1\t0.5\t1\n2\tNaN\t2\n"],
    "arff": [
        "@relation r\n@attribute 'a b' real\n@attribute c {x,'y z'}\n@data\n1,x\n{0 2}\n?,'y z'\n"
    ],
    "json": [
        '[{"a": 1.5, "v": [1, 2], "t": "x"}, {"a": "NA", "v": null}]',
        '{"a": {"0": 1, "1": 2.5}, "b": {"0": "x", "1": null}}',
        '{"columns": ["a"], "index": [5, 7], "data": [[1], [2.5]]}',
        '{"schema": {"fields": [{"name": "a"}], "primaryKey": ["a"]}, "data": [{"a": 1}]}',
        '{"X": [[1, 2], [3, 4]], "label": ["a", "b"]}',
    ],
    "jsonl": ['["a", "b"]\n[1, true]\n[2, false]\n', '{"a": 1}\n{"b": [[1], [2]]}\n'],
    "svm": ["1 qid:1 1:0.5 3:2 # c\n-1 2:1\n"],
    "fcs": [f"FCS3.0    {58:8}{57 + len(FCS_TEXT):8}{250:8}{259:8}{0:8}{0:8}{FCS_TEXT}".ljust(260)],
}
FOLDER = tempfile.TemporaryDirectory()
places_seen: set[tuple[str, int | None]] = set()


def write_seeds(corpus: Path) -> None:
    records = io.BytesIO()
    np.save(records, np.array([(1.5, "x"), (2, "y")], [("a", "f4"), ("label", "U1")]))
    seeds = [(end, text.encode()) for end, texts in TEXTS.items() for text in texts]
    corpus.mkdir(parents=True)
    for number, (ending, data) in enumerate([*seeds, ("npy", records.getvalue())]):
        (corpus / f"seed-{number}").write_bytes(bytes([ENDINGS.index(ending), 0]) + data)


def input_path(data: bytes) -> Path:
    return Path(FOLDER.name, f"input.{ENDINGS[data[0] % len(ENDINGS)]}")


def read(data: bytes) -> None:
    path = input_path(data)
    path.write_bytes(data[2:])
    source = readers.Source((path,), memory=1 << 26, **SETTINGS[data[1] % len(SETTINGS)])
    plan = readers.plan_training(source, readers.Roles(categorical="auto"))
    assert all(block.x.shape[1] == len(plan.schema.names) for block in plan.all_blocks())
    for block in readers.plan_query(source, plan.schema, fallback=source, keep="all").all_blocks():
        assert all(len(column) == block.x.shape[0] for column in (block.kept or {}).values())


def try_input(data: bytes) -> None:
    try:
        read(data.ljust(2))
    except Exception as error:
        # Text is never damaged, so a slip of ours that is reported as damage is a finding too.
        is_text = format_of(input_path(data.ljust(2))) in ("text", "arff", "jsonfile")
        slip = error.__cause__ if is_text and "is damaged" in str(error) else None
        if isinstance(error, InputError) and not slip:
            return
        frames = traceback.extract_tb((slip or error).__traceback__)
        last = [frame for frame in frames if "readers" in frame.filename][-1]
        if (last.filename, last.lineno) not in places_seen:
            places_seen.add((last.filename, last.lineno))
            Path(f"finding-{Path(last.filename).stem}-{last.lineno}").write_bytes(data)
            print(
                f"FINDING {last.name}:{last.lineno} {slip or error!r:.150} {data!r:.400}",
                flush=True,
            )


if __name__ == "__main__":
    logging.disable()
    pyarrow.set_cpu_count(1)
    if not Path(sys.argv[1]).exists():
        write_seeds(Path(sys.argv[1]))
    atheris.Setup(sys.argv, try_input)
    atheris.Fuzz()
