from dataclasses import replace
from pathlib import Path

import pytest

from commits import Repository
from nightbench.errors import InputError
from nightbench.planning import Request, clear_work, plan_run
from nightbench.state import state_folder
from nightbench.store.files import Store

ENTRY = {"command": "python bench.py built", "files": ["bench.py", "built"]}


@pytest.fixture
def repo(tmp_path, bare_python):
    repo = Repository(tmp_path / "repo", bare_python)
    repo.suite(entry=ENTRY)
    repo.commits(1, 2, "broken")
    return repo


def planned(repo, commit, **fields):
    request = Request("at-commit", str(repo.path / "suite.yaml"), commit=commit)
    return plan_run(replace(request, **fields), Store(str(repo.path.parent / "store")))


def built(plan):
    return Path(plan.cases[0].settings.files["built"])


def test_a_resume_keeps_the_commit_and_builds_again_only_if_its_tree_is_gone(repo):
    plan = planned(repo, "main~1")
    assert (plan.commit, plan.suite_file, built(plan).read_text()) == (repo.ids[1], f"{repo.path}/suite.yaml", "2")
    built(plan).write_text("kept")
    assert built(planned(repo, None, suite=None)).read_text() == "kept"
    clear_work(Path(plan.work_folder))
    assert built(planned(repo, None, suite=None)).read_text() == "2"
    with pytest.raises(InputError, match="its commit has changed"):
        planned(repo, "main~2")
    assert not (repo.path / "built").exists()


@pytest.mark.parametrize(
    ("commit", "message"),
    [
        ("main", r"(?s)at \w{12}: suite.yaml.*source: syntax error"),
        ("mian", "has no commit 'mian'"),
        ("a" * 40, "fetch"),
    ],
)
def test_a_commit_that_cannot_be_measured_is_named_and_leaves_nothing(repo, commit, message):
    before = set(state_folder().glob("*"))
    with pytest.raises(InputError, match=message):
        planned(repo, commit)
    assert set(state_folder().glob("*")) == before


def test_a_path_into_the_checkout_would_measure_the_wrong_code(repo):
    with pytest.raises(InputError, match="leads into the checkout"):
        planned(repo, "main~1", overrides={"env.PYTHONPATH": str(repo.path)})
