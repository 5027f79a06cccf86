"""The manual's commands run as typed, and its links lead somewhere."""

import csv
import json
import re
import shlex
from pathlib import Path

import toys
import transformers

ROOT = Path(__file__).parents[2]
PAGES = {
    *("tutorial", "data", "tasks", "did-it-help", "serving", "commands"),
    *("files", "default", "methods", "results", "benchmarks", "contributing"),
}


def commands(page):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    lines = [line for block in blocks for line in block.splitlines() if line.startswith("acclimate ")]
    return [shlex.split(line)[1:] for line in lines]


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def write_sample(folder):
    """In place of the demo's, whose words a tiny random encoder does not know."""
    folder.mkdir()
    for name, domain, size, seed in (
        ("source", "source", 64, 1),
        ("shots", "target", 20, 2),
        ("test", "target", 30, 3),
    ):
        write_csv(folder / f"{name}.csv", toys.examples("classify", domain, size, seed=seed))
    texts = [row["text"] for row in toys.examples("classify", "target", 120, seed=4)]
    (folder / "target.txt").write_text("\n".join(texts))


def fill_labels(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        row["label"] = next(label for label, cues in toys.CUES.items() if set(cues) & set(row["text"].split()))
    write_csv(path, rows)


def test_the_tutorial_runs_from_start_to_end(cli, bert, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("acclimate._fitting.validation.DEFAULT_BACKBONE", str(bert))
    monkeypatch.setattr("acclimate._report.page._draw", lambda charts: [])
    steps = commands("docs/tutorial.md")
    assert {step[0] for step in steps} == {"demo", "fit", "export", "evaluate", "verify", "suggest"}
    for step in steps:
        if step == ["demo"]:
            write_sample(tmp_path / "acclimate-demo")
            continue
        for sheet in {"adapted.run/verify.csv", "picks.csv"} & set(step):
            if (tmp_path / sheet).exists():
                fill_labels(tmp_path / sheet)
        status, _, errors = cli(*step)
        assert status == 0, f"{step}: {errors}"
    assert "fit_verdict" in json.dumps(json.loads((tmp_path / "adapted/report.json").read_text()))
    text = "the build was great"
    [found] = transformers.pipeline("text-classification", model="production-2", device="cpu")(text)
    (tmp_path / "new.txt").write_text(text)
    assert found["label"] == json.loads(cli("predict", "adapted", "new.txt")[1])["label"]


def anchors(page):
    titles = re.findall(r"^#+ (.*)", re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_every_link_leads_to_a_file_and_a_heading():
    pages, broken = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")], []
    assert {page.stem for page in ROOT.glob("docs/*.md")} == PAGES
    for page in pages:
        prose = re.sub(r"`[^`\n]*`", "", page.read_text(encoding="utf-8"))
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert not broken
