"""The transforms and the reference rows, as data.h5 and model files hold them (docs/formats.md)."""

from itertools import count, takewhile

from hisosom_cli.io.artifact import Reader, Writer
from hisosom_cli.preprocess.facts import Reference
from hisosom_cli.preprocess.scaling import Transforms
from hisosom_cli.preprocess.steps import STEPS, Affine, Step, Whiten


def add_transforms(writer: Writer, transforms: Transforms) -> None:
    for n, (kind, step) in enumerate(zip(transforms.kinds, transforms.steps, strict=True)):
        writer.add_all(step._asdict(), f"transforms/{n}/{kind}/")
    if transforms.low is not None and transforms.high is not None:
        writer.add_all({"low": transforms.low, "high": transforms.high}, "ranges/")


def read_transforms(reader: Reader) -> Transforms:
    steps: list[Step] = []
    if reader.has("transforms"):
        for group in takewhile(reader.has, (f"transforms/{n}" for n in count())):
            kinds = (kind for kind in STEPS if reader.has(f"{group}/{kind}"))
            steps += (STEPS[kind](**reader.group(f"{group}/{kind}")) for kind in kinds)
    else:  # files of releases 0.1.0 and 0.2.0 with no other steps than these
        steps.append(Affine(reader.read("scaling/offset"), reader.read("scaling/factor")))
        groups = takewhile(reader.has, (f"scaling/whiten-{n}" for n in count()))
        steps += (Whiten(**reader.group(group)) for group in groups)
    return Transforms(tuple(steps), **(reader.group("ranges") if reader.has("ranges") else {}))


def add_reference(writer: Writer, reference: Reference) -> None:
    parts = {name: part for name, part in reference._asdict().items() if len(part)}
    writer.add_all(parts, "reference/")


def read_reference(reader: Reader) -> Reference | None:
    """Return None where the file has none, as in format version 1."""
    return Reference(**reader.group("reference")) if reader.has("reference") else None
