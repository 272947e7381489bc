"""One arm of an A/B run: its files, its set-up, and the plan that it would have alone."""

import re
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from nightbench import checkouts
from nightbench.choosing import read_cases
from nightbench.errors import InputError
from nightbench.names import digest
from nightbench.planning import Request, plan_run
from nightbench.schemas.plan import Job, Plan
from nightbench.store.files import Store, run_folder
from nightbench.suite.targets import find_python, setup_steps, views


class Arm(BaseModel):
    model_config = ConfigDict(frozen=True)

    ref: str = ""  # as it was given; empty for the user's own checkout
    commit: str = ""  # what that stood for when the run began
    overrides: dict[str, Any] = {}


def resolved(arm: Arm, suite: str | None) -> Arm:
    if not arm.ref or arm.commit:
        return arm
    return arm.model_copy(update={"commit": checkouts.resolve(_repository(suite), arm.ref)})


def plan_arm(name: str, arm: Arm, request: Request, folder: Path, store: Store) -> tuple[Plan, list[list[str]]]:
    """With the steps of its `setup`. `folder` remembers that those have run, so a resume does not build again."""
    request = replace(request, overrides={**request.overrides, **arm.overrides})
    own, log = Store(str(folder / "plan")), f"{run_folder(request.run_id)}/logs/setup.log"
    kept = log.replace("setup.log", f"setup-{name}.log")
    try:
        request = _in_work_tree(request, arm.commit, folder / "tree") if arm.commit else request
        steps = _steps(request)
        plan = plan_run(request, own)
    except InputError as error:
        where = f" at {arm.commit[:12]}" if arm.commit else ""
        message = str(error).replace(own.url(log), store.url(kept)).replace(f"{folder / 'tree'}/", "")
        raise InputError(f"the {name} arm{where}: {message}") from None
    finally:
        if (output := own.read(log)) is not None:
            store.write({kept: output})
    if steps and not arm.commit:
        plan = plan.model_copy(update={"jobs": [_with_own_files(job, folder / "files") for job in plan.jobs]})
    return plan, steps


def leads_into_checkout(plan: Plan, suite: str | None) -> bool:
    """An absolute path is not turned to the commit's work tree."""
    inside = re.compile(rf"{re.escape(str(_repository(suite)))}(?![\w.-])")
    own = (case.settings for case in plan.cases)
    return any(inside.search(text) for each in own for text in (*each.command, *each.env.values()))


def clear_arm(folder: Path) -> None:
    checkouts.remove(folder / "tree")
    shutil.rmtree(folder, ignore_errors=True)


def _repository(suite: str | None) -> Path:
    if not suite:
        raise InputError("a commit is one of the suite's repository; name a SUITE")
    try:
        return checkouts.repository_of(Path(suite))
    except InputError as error:
        raise InputError(str(error).removesuffix("; name one with --repo")) from None


def _steps(request: Request) -> list[list[str]]:
    if not request.suite:
        return []
    file, _ = read_cases(Path(request.suite), request.overrides)
    if len(views(file)) > 1:
        raise file.error(["targets"], "an A/B run has one device; add --set 'targets=[]', and choose with --set")
    return setup_steps(file)


def _in_work_tree(request: Request, commit: str, tree: Path) -> Request:
    repository, given = _repository(request.suite), Path(str(request.suite)).expanduser().resolve()
    path = checkouts.check_out(repository, commit, tree) / given.relative_to(repository)
    if not path.exists():  # the suite is younger than the commit, or is not tracked
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(given, path)
    file, _ = read_cases(path, request.overrides)
    overrides = dict(request.overrides)
    if not file.suite.setup and file.suite.python and not (path.parent / file.suite.python).exists():
        # Git does not track a virtual environment, and nothing is going to make one here.
        overrides["python"] = find_python(views(replace(file, path=given))[0])
    return replace(request, suite=str(path), overrides=overrides)


def _with_own_files(job: Job, folder: Path) -> Job:
    """The other arm's `setup` is about to build in the same place."""
    copies = {}
    for name, origin in job.settings.files.items():
        if not (copy := folder / digest(origin)).exists():
            folder.mkdir(parents=True, exist_ok=True)
            try:
                shutil.copytree(origin, copy) if Path(origin).is_dir() else shutil.copy2(origin, copy)
            except OSError as error:
                raise InputError(f"{origin}: cannot be copied for '{job.cases[0].entry}': {error}") from None
        copies[name] = str(copy)
    cases = [
        each.model_copy(update={"settings": each.settings.model_copy(update={"files": copies})}) for each in job.cases
    ]
    return job.model_copy(update={"cases": cases})
