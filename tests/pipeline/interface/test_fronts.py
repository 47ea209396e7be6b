"""The fewshot-video command, and the tasks as other Luigi programs use them."""

import shutil
import subprocess
import sys
from pathlib import Path

import luigi
import pytest
from click.testing import CliRunner

import tasks
from pipeline.interface import luigi_process
from pipeline.interface.cli import main
from pipeline.interface.commands import COMMANDS
from tests.running import LUIGI, make_arrays, read_csv, run

PROGRAM = Path(sys.executable).with_name("fewshot-video")
QUICK = {"models": "protonet", "episodes": 50}
METHOD = """
from helper import pool
from models.episodic import EpisodicMethod
class Mine(EpisodicMethod):
    def embed(self, frames, mask):
        return pool(frames)
    def score(self, bank, episodes):
        return episodes.class_mean(bank.compare(episodes.query, episodes.support))
"""


def said(*arguments):
    result = CliRunner().invoke(main, arguments)
    return result.exit_code, result.output


def python(code, folder):
    return subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_help_fits_a_screen_and_both_fronts_have_the_same_flags(command, monkeypatch):
    assert command.name in said("--help")[1]
    short, whole = said(command.name, "--help")[1], said(command.name, "--help-all")[1]
    assert len(short.splitlines()) <= 45 and command.example in short
    parameters = {name for name, _ in getattr(tasks, command.task).get_params()} - {"invocation", "run_name"}
    assert all(f"--{name.replace('_', '-')}" in text for name in parameters for text in (short, whole))
    monkeypatch.setattr(luigi_process, "run_task", lambda task, flags: print(task, *flags))
    assert said(command.name, *command.example.split())[1].startswith(f"{command.task} --")


def test_misspellings_and_other_spellings(monkeypatch):
    assert "Did you mean 'classify'" in said("clasify")[1]
    assert "--examples" in said("classify", "--exampels", "x")[1]
    assert said("--version")[1].startswith("fewshot-video, version ")
    monkeypatch.setattr(luigi_process, "run_task", lambda _, flags: print(*flags))
    assert said("classify", "--unlabeled", "-x") == (0, "--unlabelled=-x\n")
    assert tasks.Classify(unlabeled="x").given["unlabelled"] == "x"


def test_help_loads_nothing_heavy(tmp_path):
    code = "import sys, pipeline.interface.cli; print({'luigi', 'numpy', 'torch'} & set(sys.modules))"
    assert python(code, tmp_path).stdout == "set()\n"


def test_importing_leaves_the_host_program_alone(tmp_path):
    (tmp_path / "luigi.cfg").write_text("[fewshot]\nepisods = 5\n[core]\nlog_level = INFO\n")
    code = """
import logging, os, sys, luigi
def state():
    config = luigi.configuration.get_config()
    loggers = [logging.getLogger(name) for name in ("", "luigi-interface", "fewshot-video")]
    return [
        sys.excepthook, sys.stdout.errors, dict(os.environ), list(sys.path),
        {name: dict(config[name]) for name in config}, [(log.handlers[:], log.filters[:]) for log in loggers],
    ]
before = state()
import tasks, pipeline, features
print(state() == before, "torch" in sys.modules)
"""
    assert python(code, tmp_path).stdout == "True False\n"


@pytest.mark.parametrize("workers", [1, 2])
def test_a_users_task_requires_ours_and_reads_its_output(tmp_path, workers):
    run("ImportFeatures", tmp_path / "work", features=make_arrays(tmp_path / "arrays"))
    code = f"""
import luigi, tasks
class Count(luigi.Task):
    def requires(self):
        return [tasks.ExtractFeatures(), tasks.EvaluateAll(**{QUICK}), tasks.ExportEpisodes(episodes=5)]
    def output(self):
        return luigi.LocalTarget("count")
    def run(self):
        assert all(target.exists() for targets in self.input() for target in targets.values())
        with self.input()[1]["results"].open() as source, self.output().open("w") as out:
            out.write(str(source.read().count("protonet")))
if __name__ == "__main__":
    assert luigi.build([Count()], local_scheduler=True, workers={workers})
"""
    (tmp_path / "mine.py").write_text(code)
    result = subprocess.run([sys.executable, "mine.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (tmp_path / "count").exists(), result.stderr
    assert (tmp_path / "count").read_text() == "5"


def test_each_build_sees_the_files_as_they_are_then(tmp_path):
    arrays = make_arrays(tmp_path / "arrays", classes=2)
    counts = []
    for _ in range(2):
        task = tasks.ImportFeatures(workdir=tmp_path / "work", features=arrays)
        assert luigi.build([task], local_scheduler=True, log_level="WARNING")
        counts.append(Path(task.output()["manifest"].path).read_text().count('["class '))
        shutil.rmtree(arrays / "class 0", ignore_errors=True)
    assert counts == [14, 7]


def test_a_second_build_runs_a_one_off_command_again(tmp_path):
    run("ImportFeatures", tmp_path / "work", features=make_arrays(tmp_path / "arrays"))
    for _ in range(2):
        task = tasks.ExportEpisodes(workdir=tmp_path / "work", episodes=5)
        assert luigi.build([task], local_scheduler=True, log_level="WARNING")
        assert all(target.exists() for target in task.output().values())
        shutil.rmtree(tmp_path / "work/episodes")


def test_a_central_scheduler_can_tell_the_same_command_of_two_processes_apart(tmp_path):
    one, other = (python("import tasks; print(tasks.EvaluateAll().task_id)", tmp_path) for _ in range(2))
    assert one.stdout != other.stdout


def test_both_fronts_write_the_same_tables_beside_a_users_own_packages(tmp_path):
    for name in ("models", "features"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "__init__.py").write_text("raise SystemExit('hers')")
    (tmp_path / "mine.py").write_text(METHOD)
    (tmp_path / "helper.py").write_text("def pool(frames):\n    return frames.mean(1)")
    make_arrays(tmp_path / "arrays")
    flags = ["--models", "mine.py", "--tables", "main", "--episodes", "50", "--run", "kept"]
    for work, command in (("one", [PROGRAM, "evaluate-all"]), ("other", [*LUIGI, "EvaluateAll"])):
        run("ImportFeatures", tmp_path / work, features=tmp_path / "arrays")
        subprocess.run([*command, "--workdir", work, *flags], cwd=tmp_path, check=True, capture_output=True)
    one, other = (read_csv(tmp_path / work / "runs/kept/results.csv") for work in ("one", "other"))
    assert one == other and all(row["accuracy"] for row in one)
    assert "hides fewshot-video's own" in python("import tasks", tmp_path).stderr.splitlines()[-1]


def test_several_workers_under_the_spawn_start_method(tmp_path):
    (tmp_path / "luigi").write_text(
        "import multiprocessing, luigi.cmdline\n"
        "if __name__ == '__main__':\n"
        "    multiprocessing.set_start_method('spawn')\n"
        "    luigi.cmdline.luigi_run()\n"
    )
    run("ImportFeatures", tmp_path / "work", features=make_arrays(tmp_path / "arrays"))
    flags = ["--models", "nearest-pretrain", "--tables", "main", "--episodes", "50", "--workers", "2"]
    result = subprocess.run(
        [sys.executable, "luigi", *LUIGI[1:], "EvaluateAll", *flags],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0 and "Traceback" not in result.stderr, result.stderr
    assert all(row["accuracy"] for row in read_csv(tmp_path / "work/results/results.csv"))
