"""A communicator whose ranks are the workers of a Dask cluster."""

import asyncio
import contextlib
import functools
import importlib
import uuid
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

from baracuda._engine.devices import open_engines
from baracuda.comm import _joining
from baracuda.comm._communicator import DEFAULT_TIMEOUT, Communicator, as_timeout
from baracuda.errors import ArgumentError, ArgumentTypeError, ClosedError, CommError

# On a worker: its rank in each team, by the team's name and its own address. Several workers may share a process.
_ranks: dict[tuple[str, str], Communicator] = {}


class Team:
    """The workers of ``from_dask``, whose addresses are ``workers`` in the order of their ranks."""

    __module__ = "baracuda.comm"

    def __init__(self, client: Any, workers: Iterable[str]) -> None:
        self.workers = tuple(workers)
        self._client, self._name = client, uuid.uuid4().hex

    @property
    def communicator(self) -> Communicator:
        """Within a task that was handed this team: the rank of the worker that runs it."""
        try:
            address = importlib.import_module("distributed").get_worker().address
        except ValueError:
            raise ArgumentError("only a task on one of the team's workers has a communicator") from None
        return _rank_of(self._name, address)

    def run(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> list[Any]:
        """Call ``function(communicator, ...)`` on every worker at once, and return the results by rank.

        If it raises on a worker, that rank aborts, and the exception is raised here. Nothing is tried again.
        """
        return self._on(self.workers, functools.partial(_call, self._name, function, arguments, keywords))

    def close(self) -> None:
        """Close the communicators of the workers that are still there."""
        if self._client is not None:
            try:
                if living := [each for each in self.workers if each in self._client.nthreads()]:
                    self._on(living, functools.partial(_leave, self._name))
            finally:
                self._client = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        with contextlib.suppress(*(() if kind is None else (CommError,))):
            self.close()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_client": None}

    def __repr__(self) -> str:
        return f"<Team of {len(self.workers)} workers>"

    def _on(self, workers: Iterable[str], job: Callable[[str], Any]) -> list[Any]:
        """Tasks will not do, as the scheduler may queue, move or repeat one, while the other ranks wait for it."""
        if self._client is None:
            raise ClosedError("this team is closed, or is a copy on a worker, which has only its communicator")
        workers, living = list(workers), self._client.nthreads()
        if gone := [each for each in workers if each not in living]:
            raise CommError(f"the worker at {gone[0]} has left the cluster; make a new team")
        answers = self._client.run(_off_the_loop, job, workers=workers, on_error="return")
        for address in workers:
            if isinstance(answer := answers.get(address), OSError) or answer is None:
                raise CommError(f"the worker at {address} was lost; make a new team") from answer
        errors = [each if isinstance(each, BaseException) else each[1] for each in map(answers.get, workers)]
        if failures := [each for each in errors if each is not None]:
            # One rank's own exception is the cause of the others' errors.
            raise next((each for each in failures if not isinstance(each, CommError)), failures[0])
        return [answers[each][0] for each in workers]


def from_dask(
    client: Any,
    workers: Iterable[str] | None = None,
    *,
    device: Any = None,
    timeout: float = DEFAULT_TIMEOUT,
    check: bool = True,
) -> Team:
    """Start a communicator with a rank on each of a ``distributed.Client``'s workers, or on those at these addresses.

    Each rank is on its worker's default device, unless ``device`` names one.
    """
    if not callable(getattr(client, "nthreads", None)):
        raise ArgumentTypeError(f"expected a distributed.Client, not {type(client).__name__}")
    if client.asynchronous:
        raise ArgumentError("from_dask needs a Client that is not asynchronous")
    timeout, living = as_timeout(timeout), sorted(client.nthreads())
    team = Team(client, living if workers is None else workers)
    if not team.workers or len(set(team.workers)) < len(team.workers) or not set(team.workers) <= set(living):
        raise ArgumentError(f"a team needs one or more of the workers {living}, each once, not {list(team.workers)}")
    host_of = importlib.import_module("distributed.comm").get_address_host
    alone = all(each.startswith("inproc:") or _joining.is_loopback(host_of(each)) for each in living)
    device = device if device is None or isinstance(device, int) else str(device)
    (identity,) = team._on(
        team.workers[:1], functools.partial(_new_id, device, None if alone else host_of(team.workers[0]))
    )
    try:
        team._on(team.workers, functools.partial(_join, team, identity, device, timeout, check))
    except BaseException:
        with contextlib.suppress(CommError):
            team.close()
        raise
    return team


async def _off_the_loop(job: Callable[[str], Any], dask_worker: Any) -> tuple[Any, Exception | None]:
    """Run a job on a new thread, since a worker whose event loop waits is taken for dead."""
    thread = ThreadPoolExecutor(1, "baracuda-comm-rank")
    try:
        return await asyncio.wrap_future(thread.submit(job, dask_worker.address)), None
    except Exception as error:  # returned, so that an ``OSError`` of the job's is not taken for a lost connection
        return None, error
    finally:
        thread.shutdown(wait=False)


def _new_id(device: Any, host: str | None, address: str) -> bytes:
    return _joining.new_id(_joining.engine_for(device), host)


def _join(team: Team, identity: bytes, device: Any, timeout: float, check: bool, address: str) -> None:
    rank, size = team.workers.index(address), len(team.workers)
    _ranks[team._name, address] = Communicator(identity, rank, size, device=device, timeout=timeout, check=check)


def _rank_of(name: str, address: str) -> Communicator:
    if (name, address) not in _ranks:
        raise ClosedError(f"the worker at {address} is not of this team, or the team is closed")
    return _ranks[name, address]


def _call(name: str, function: Callable[..., Any], arguments: Any, keywords: Any, address: str) -> Any:
    communicator = _rank_of(name, address)
    try:
        result = function(communicator, *arguments, **keywords)
        for engine in open_engines():
            engine.issue()
        if not communicator._transport.closed:
            communicator.synchronize()
    except BaseException as error:
        cause = f"rank {communicator.rank} aborted, as its function raised {type(error).__name__}; make a new team"
        communicator._transport.abort(CommError(cause)._again())
        raise
    return result


def _leave(name: str, address: str) -> None:
    if (communicator := _ranks.pop((name, address), None)) is not None:
        communicator.close()
