"""Writing a model's folder and its run's, and reading them back. docs/files.md describes the formats."""

import itertools
import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError

from acclimate._atomic import replacing, require_free, staged
from acclimate._data.writing import write_jsonl
from acclimate._encoders.encoder import NetworkPredictor
from acclimate._encoders.hub import fetch_file
from acclimate._errors import InputError, warn
from acclimate._evaluation.sure import HELD_OUT
from acclimate._report.terms import TERMS
from acclimate._runtime.predictor import Calibration, Predictor
from acclimate._runtime.tasks import build_task
from acclimate._storage import upgrade
from acclimate._storage.contents import (
    MANIFEST,
    OUT_OF_FOLD,
    REFERENCE,
    ROUNDS,
    TEXTS,
    VERIFY_KEY,
    VERIFY_SHEET,
    WEIGHTS_TABLE,
    Contents,
    Run,
)
from acclimate._storage.manifest import Manifest, parse_manifest
from acclimate._storage.members import load_member, save_member
from acclimate._storage.public import local_aliases, public_report, public_rows, renamed
from acclimate._storage.run_folder import RUN_LINK, check_records_folder, records_beside

_HISTORY, _REPORT, _PAGE, _CARD = "history.jsonl", "report.json", "report.html", "README.md"
_RUN_FILES = (WEIGHTS_TABLE, OUT_OF_FOLD, TEXTS, VERIFY_SHEET, VERIFY_KEY)
_NOT_DESCRIPTION = ("format_version", "holds_run", "task_options", "files", "adds_logits", "calibration", "members")


def _as_json(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False) + "\n"


def _write(files: dict[str, str], folder: Path) -> None:
    for name, text in files.items():
        with replacing(folder / name) as scratch:
            scratch.write_text(text, encoding="utf-8", errors="surrogateescape", newline="")


def _read(names: tuple[str, ...], folder: Path) -> dict[str, str]:
    """Those that exist. Each is written back byte for byte, though a spreadsheet may have saved it in any encoding."""
    found = (folder / name for name in names)
    return {path.name: path.read_bytes().decode(errors="surrogateescape") for path in found if path.is_file()}


def _read_json(path: Path, *, lines: bool = False) -> Any:
    try:
        text = path.read_text(encoding="utf-8")
        return [json.loads(line) for line in text.split("\n") if line] if lines else dict(json.loads(text))
    except (ValueError, TypeError, RecursionError) as error:
        raise ValueError(f"{path.name} is not the JSON that was saved ({error})") from error


def _model_reports(contents: Contents) -> dict[str, str]:
    from acclimate._report.card import model_card  # Predicting does without its libraries.

    report = public_report(contents.report, local_aliases(contents))
    return {_REPORT: _as_json(report), _CARD: model_card(contents.description, report, contents.predictor)}


def _run_reports(contents: Contents) -> dict[str, str]:
    from acclimate._report.page import render_report

    terms = TERMS[contents.predictor.task.field]
    page = render_report(contents.description, contents.report, contents.history, terms)
    return {_REPORT: _as_json(contents.report), _PAGE: page}


def write_model(contents: Contents, folder: Path) -> None:
    """Into an empty folder."""
    predictor, aliases = contents.predictor, local_aliases(contents)
    members = [save_member(member, folder / f"member-{index}") for index, member in enumerate(predictor.members)]
    _write(contents.model_files | _model_reports(contents), folder)
    with (folder / _HISTORY).open("w", encoding="utf-8") as stream:
        write_jsonl(public_rows(contents.history, aliases), stream)
    manifest = {
        "format_version": upgrade.MODEL_VERSION,
        **contents.description,
        "task_options": predictor.task.options,
        "files": sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()),
        "adds_logits": predictor.adds_logits,
        "calibration": predictor.calibration and predictor.calibration._asdict(),
        "members": members,
    }
    _write({MANIFEST: _as_json(renamed(manifest, aliases))}, folder)


def _save_run(contents: Contents, run: Run, path: Path) -> Run:
    """An earlier run's records are set aside, since its verify.csv may hold the user's labels."""
    names = {alias: name for name, alias in local_aliases(contents).items()}
    link = _as_json({"run_id": contents.description["run_id"], "names": names})
    files = run.files | _run_reports(contents) | {RUN_LINK: link}
    if (path / RUN_LINK).is_file():
        places = (Path(f"{path}-{number}") for number in itertools.count(1))
        aside = path.rename(next(place for place in places if not place.exists()))
        warn(f"{path} held the records of an earlier run. They are now in {aside}.")
    with staged(path, folder=True, last=RUN_LINK) as folder:
        _write(files, folder)
    return replace(run, folder=path)


def save_check(contents: Contents, report: dict[str, Any], files: dict[str, str], path: Path) -> None:
    """As a run of the model, so that `verify --run` opens it. The fit's own texts stay out of it."""
    report = public_report(contents.report, local_aliases(contents)) | {"check": report}
    _save_run(replace(contents, report=report), Run(files), path.resolve())


def save(contents: Contents, path: Path, run_path: Path | None = None, *, within: Path | None = None) -> Contents:
    """Write the model, and its run to `run_path` or beside it. `staged` says what `within` does."""
    require_free(path, folder=True)
    check_records_folder(run_path, path)
    run, place = contents.run, run_path.resolve() if run_path else records_beside(path)
    with staged(path, folder=True, within=within, last=MANIFEST) as folder:
        write_model(contents, folder)
        try:
            run = run and _save_run(contents, run, place)
        except (InputError, OSError) as error:
            if run_path:
                raise
            warn(f"The model is saved without its report and verify.csv. To keep them, give --run a folder. {error}")
    return replace(contents, run=run, folder=path.resolve())


def _names_run(path: Path, run_id: str | None) -> bool:
    """Whether the manifest or link at `path` is of this run."""
    with suppress(OSError, ValueError):
        return _read_json(path).get("run_id") == run_id
    return False


def save_reports(contents: Contents, before: Contents) -> None:
    """Rewrite them in the folders that the model and its run came from, if each still holds it."""
    folder, records = contents.folder, contents.run.folder if contents.run else None
    files = {records: _run_reports(contents)} if records else {}
    if records and _read((VERIFY_KEY,), records).get(VERIFY_KEY) != contents.files[VERIFY_KEY]:
        warn(f"{records} no longer holds this model's run, so no report was written. Use `save` to keep it.")
        return
    if "check" in contents.report:  # Those labels are of a later batch.
        folder = None
    if folder and folder != records and _names_run(folder / MANIFEST, contents.description["run_id"]):
        files[folder] = _model_reports(contents)
        if _read((_CARD,), folder).get(_CARD) != _model_reports(before)[_CARD]:  # Its owner has edited it.
            del files[folder][_CARD]
    for place, own in files.items():
        _write(own, place)


def _find_run(manifest: Manifest, path: Path, given: Path | None) -> tuple[Path | None, dict[str, str]]:
    """The folder of the model's run, and the names that it keeps of local backbones."""
    place = (given or records_beside(path)).resolve()
    if _names_run(place / RUN_LINK, manifest.run_id):
        return place, _read_json(place / RUN_LINK)["names"]
    if given and not (manifest.holds_run and place == path.resolve()):
        raise InputError(f"{given} does not hold the run of the model in {path}. Give the folder that its fit wrote.")
    return path.resolve() if manifest.holds_run else None, {}


def _load_predictor(manifest: Manifest, path: Path, device: torch.device | None) -> NetworkPredictor:
    task, stored = build_task(manifest.task, manifest.labels, **manifest.task_options), manifest.calibration
    if stored and len(stored.offsets) != task.tag_count:
        raise ValueError(f"the offsets of calibration in {MANIFEST} must be {task.tag_count} numbers")
    members = [load_member(entry, task, path, device) for entry in manifest.members] if device else []
    calibration = Calibration(stored.factor, stored.offsets) if stored else None
    return Predictor(task, members, manifest.adds_logits, calibration)


def _load(path: Path, device: torch.device | None, run_path: Path | None) -> Contents:
    stored = upgrade.manifest(_read_json(path / MANIFEST), path)
    records, names = _find_run(parse_manifest(stored), path, run_path)
    stored = renamed(stored, names)
    reports = (place / _REPORT for place in (records, path) if place and (place / _REPORT).is_file())
    return Contents(
        {name: value for name, value in stored.items() if name not in _NOT_DESCRIPTION},
        _load_predictor(parse_manifest(stored), path, device),
        _read_json(path / _HISTORY, lines=True) if (path / _HISTORY).is_file() else [],
        upgrade.report(next(map(_read_json, reports), {})),
        _read((HELD_OUT, ROUNDS, REFERENCE), path),
        Run(_read(_RUN_FILES, records), records) if records else None,
        folder=path.resolve(),
    )


def load(path: Path, device: torch.device | None, run_path: Path | None = None) -> Contents:
    """The model, with its run if that is at `run_path` or beside it. With no device, it is without its networks."""
    if not (path / MANIFEST).is_file():
        raise InputError(
            f"{path} is not a model folder: it has no {MANIFEST}, nor the config.json of a transformers model. "
            "Give the --out folder of a fit."
        )
    try:
        return _load(path, device, run_path)
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError, SafetensorError) as error:
        cause = f"{MANIFEST} lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"The model folder {path} is damaged: {cause}.") from error


def download(name: str) -> Path:
    """A model folder that is published on the hub, in the hub's cache. All its files are of one commit."""
    folder = Path(str(fetch_file(name, "main", MANIFEST))).parent
    files = []
    with suppress(ValueError, KeyError, TypeError, AttributeError):  # `load` says what is damaged.
        files = parse_manifest(upgrade.manifest(_read_json(folder / MANIFEST), folder)).files
    for file in files:
        if file != _CARD and ".." not in file:
            fetch_file(name, folder.name, file)
    return folder
