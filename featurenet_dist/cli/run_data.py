"""The data behind a finished run, read again for the commands that describe the run."""

import argparse
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from featurenet_dist.cli.data_options import read_data, read_options
from featurenet_dist.errors import FeatureNetError, InputError
from featurenet_dist.io import Dataset, ReadOptions
from featurenet_dist.io.dataset import SAMPLE_VALUES
from featurenet_dist.pipeline.results import finished
from featurenet_dist.progress import log
from featurenet_dist.values import sketch

if TYPE_CHECKING:
    from featurenet_dist.store.run import Run


def read_run_data(stored: "Run", n_rows: int, args: argparse.Namespace) -> tuple[Dataset | None, dict[str, Any]]:
    """The data, if it is at hand, and the rows' `names`, `sheet` and annotations. Flags win."""
    source = finished(stored, "train")["source"] or {"path": None, "options": {}}
    path, rows = args.data or source["path"], stored.read_rows()
    flags = {name: value for name, value in asdict(read_options(args)).items() if value not in (None, ())}
    asked = {role: flags.pop(role) for role in SAMPLE_VALUES if role in flags}
    options = ReadOptions(**source["options"] | flags)
    data = _reread(path, options, stored, args) if path else None
    run_rows = Dataset(sketch(n_rows, 1), rows["names"], source=str(stored.location))
    rows |= _read_annotations(asked, options, data, run_rows, args)
    if data is not None and "labels" not in asked:
        rows.setdefault("target", data.target)
    rows["sheet"] = ({} if data is None else data.sheet) | rows.get("sheet", {})
    return data, rows


def _reread(path: str, options: ReadOptions, stored: "Run", args: argparse.Namespace) -> Dataset | None:
    """The run's data. Unless the user named the file, the report goes on without it if it is gone or changed."""
    from featurenet_dist.pipeline import same_data

    try:
        data = read_data(path, args, options=options)
        if not same_data(stored, data.X):
            raise InputError(f"{path} is not the data that {stored.location} was made from. Give that with --data.")
    except (FeatureNetError, OSError) as error:
        if args.data:
            raise
        log.warning("Going on without the run's data. %s", error)
        return None
    return data


def _read_annotations(
    asked: dict[str, str], options: ReadOptions, data: Dataset | None, run_rows: Dataset, args: argparse.Namespace
) -> dict[str, Any]:
    """The labels, groups or batch that flags name in place of the run's own."""
    from featurenet_dist.io.label_files import LabelFiles, file_of

    if not asked:
        return {}
    if data is not None:
        # Read apart from `data`, in which the run's own label column must stay out of the features.
        annotated = read_data(data.source, args, options=replace(options, **asked))  # type: ignore[arg-type]
        if annotated.X.shape[0] != data.X.shape[0]:
            raise InputError(f"These flags change the samples that {data.source} holds. Embed it again with them.")
        if seen := sorted(set(data.column_names or ()) - set(annotated.column_names or ())):
            raise InputError(
                f"The run used the column {seen[0]!r} as a feature, which would give the answer away. "
                "Embed the data again with these flags."
            )
        return {role: getattr(annotated, role) for role in (*asked, "sheet")}
    for role, wanted in asked.items():
        if not file_of(wanted):
            raise InputError(f"--{role} {wanted} is not a file. For a column, give the run's data with --data.")
    files, n = LabelFiles(options.encoding), len(run_rows.X)
    return {role: files.open(wanted, run_rows).values_for(run_rows, n, role) for role, wanted in asked.items()}
