"""The local back end's detached queue. It starts jobs in order, each as soon as its devices are free."""

import contextlib
import json
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import BinaryIO

from . import locks
from .folder import JobFolder, Json
from .job import run_job

_LOOK_EVERY_S = 0.02
_MARK = "NIGHTBENCH_JOB"


def start_queue(path: Path, own_lock: int) -> None:
    """Returns at once, which leaves the queue nobody's child: ending the flow's processes spares it."""
    path.with_suffix(".pid").write_text(str(_fork(lambda: _run_queue(path, own_lock))))


def _run_queue(path: Path, own_lock: int) -> None:
    queue, running = json.loads(path.read_bytes()), 0
    for job in queue["jobs"]:
        folder = JobFolder(path.parent / "jobs" / job["name"])
        while running and os.waitpid(-1, 0 if running >= queue["parallel"] else os.WNOHANG)[0]:
            running -= 1
        if folder.ticket.exists():
            with contextlib.ExitStack() as stack:
                ids, held = _take(job["among"], job["count"], queue["locks"])
                held = [stack.enter_context(lock) for lock in (*held, locks.acquire(folder.alive))]
                chosen = {job["variable"]: ",".join(ids)} if job["variable"] else {}
                _fork(lambda: _keep(folder, chosen, held, own_lock))  # noqa: B023 (it is called before the next turn)
                running += 1


def _take(among: list[str], count: int, files: Json) -> tuple[list[str], list[BinaryIO]]:
    """Any `count` of these devices."""
    while True:
        free: dict[str, list[BinaryIO]] = {}
        for device in among:
            with contextlib.suppress(BlockingIOError):
                free[device] = _lock_all(files[device], wait=False)
            if len(free) == count:
                return list(free), [lock for each in free.values() for lock in each]
        for lock in (lock for each in free.values() for lock in each):
            lock.close()
        if count > 1 or len(among) == 1:
            # A large job must not wait for all to be free at once. One order of names rules out a deadlock.
            return among[:count], _lock_all([name for device in among[:count] for name in files[device]], wait=True)
        time.sleep(_LOOK_EVERY_S)


def _lock_all(names: Sequence[str], wait: bool) -> list[BinaryIO]:
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(locks.acquire(Path(name), wait=wait)) for name in sorted(set(names))]
        stack.pop_all()
    return held


def _keep(folder: JobFolder, env: dict[str, str], held: Sequence[BinaryIO], queues_lock: int) -> None:
    """Holds the job's locks until none of its processes is left, even if the runner is killed."""
    os.close(queues_lock)
    with (folder.path / "job.log").open("ab") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    for lock in held:
        os.set_inheritable(lock.fileno(), True)
    os.environ.update(env | {_MARK: str(folder.path)})
    _, status = os.waitpid(_fork(lambda: _run(folder)), 0)
    while status and _kill_marked(os.fsencode(f"\0{_MARK}={folder.path}\0")):
        time.sleep(_LOOK_EVERY_S)


def _run(folder: JobFolder) -> None:
    folder.pid.write_text(str(os.getpid()))
    try:
        folder.ticket.unlink()  # so does a cancellation, and only one of the two can
    except FileNotFoundError:
        return
    run_job(folder.path)


def _kill_marked(mark: bytes) -> bool:
    found = False
    for variables in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            if mark in b"\0" + variables.read_bytes():
                os.kill(int(variables.parent.name), signal.SIGKILL)
                found = True
    return found


def _fork(work: Callable[[], None]) -> int:
    """A new interpreter for each job would cost more than all the rest of our work on it."""
    if child := os.fork():
        return child
    code = 1
    try:
        work()
        code = 0
    except Exception:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(code)
