"""Recording: stages, decorated functions and pipelines."""

import functools
import inspect
import time
from collections.abc import Callable, Generator, Iterable
from typing import Any, TypeVar, cast, overload

from . import _core
from .report import ProfileReport

Function = TypeVar("Function", bound=Callable[..., Any])
NamedStep = tuple[str, Callable[[Any], Any]]
Step = NamedStep | Callable[[Any], Any]


class Profiler(_core.Recorder):
    """Times stages until `reset()`. Each thread and each asyncio task nests its own."""

    def __init__(self, name: str = "pipeline") -> None:
        self.name = name
        self._repeats, self._warmup = 1, 0

    @overload
    def profile(self, function_or_label: str, /) -> Callable[[Function], Function]: ...
    @overload
    def profile(self, function_or_label: Function, /) -> Function: ...

    def profile(self, function_or_label: object, /) -> object:
        """A decorator that makes each call a stage: `@profile`, or `@profile("label")`."""
        if isinstance(function_or_label, str):
            self.stage(function_or_label)  # Refuses a bad label now, rather than at the first call.
            return functools.partial(self._wrap, function_or_label)
        if callable(function_or_label):
            return self._wrap(getattr(function_or_label, "__name__", "function"), function_or_label)
        raise TypeError(f"profile() takes a function or a label, not {function_or_label!r}")

    def _wrap(self, label: str, function: Function) -> Function:
        stage = self.stage

        def call(*arguments: Any, **named: Any) -> Any:
            with stage(label):
                return function(*arguments, **named)

        async def wait(*arguments: Any, **named: Any) -> Any:
            with stage(label):
                return await function(*arguments, **named)

        def generate(*arguments: Any, **named: Any) -> Generator[Any, Any, Any]:
            with stage(label):
                return (yield from function(*arguments, **named))

        if inspect.isasyncgenfunction(function):
            raise TypeError(
                f"profile() cannot wrap the async generator {label}; use `with stage()` inside it"
            )
        wrapper: Callable[..., Any] = call
        if inspect.iscoroutinefunction(function):
            wrapper = wait
        elif inspect.isgeneratorfunction(function):
            wrapper = generate
        return cast(Function, functools.wraps(function)(wrapper))

    def run(
        self, steps: Iterable[Step], data: Any = None, repeats: int = 5, warmup: int = 1
    ) -> ProfileReport:
        """Runs the steps `warmup` times unrecorded, and then `repeats` times, each time from `data`.

        Each step gets the result of the one before. A step that returns None passes its input on.
        """
        named = self._name_steps(steps)
        self._repeats, self._warmup = _count("repeats", repeats, 1), _count("warmup", warmup, 0)
        with self._unrecorded():
            for _ in range(warmup):
                self._run_once(named, data)
        for _ in range(repeats):
            self._run_once(named, data)
        return self.report()

    def _name_steps(self, steps: object) -> list[NamedStep]:
        if not isinstance(steps, Iterable) or isinstance(steps, str | bytes | dict):
            raise ValueError(f"steps must be a list of functions or (label, function) pairs, not {steps!r}")
        named = []
        for number, step in enumerate(steps, 1):
            match step:
                case (label, function) if callable(function):
                    self.stage(label)
                    named.append((label, function))
                case _ if callable(step):
                    named.append((getattr(step, "__name__", f"step{number}"), step))
                case _:
                    raise ValueError(f"step {number} is no function or (label, function) pair: {step!r}")
        return named

    def _run_once(self, steps: list[NamedStep], value: Any) -> None:
        for label, function in steps:
            with self.stage(label):
                result = function(value)
            if result is not None:
                value = result

    def report(self) -> ProfileReport:
        """All that has been recorded so far."""
        return ProfileReport(self._snapshot(str(self.name), self._repeats, self._warmup, _floor_ms()))

    def reset(self) -> None:
        """Forgets every measurement. A stage that is open counts from now."""
        self._start_afresh()
        self._repeats, self._warmup = 1, 0

    def __repr__(self) -> str:
        return f"Profiler({self.name!r})"


def profile_pipeline(
    steps: Iterable[Step], data: Any = None, *, name: str = "pipeline", repeats: int = 5, warmup: int = 1
) -> ProfileReport:
    """`Profiler.run()` on a new profiler."""
    return Profiler(name).run(steps, data, repeats, warmup)


def _count(name: str, value: object, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise ValueError(f"{name} must be a whole number from {least}, not {value!r}")
    return value


@functools.cache
def _floor_ms() -> float:
    """What one `with stage()` costs here."""
    profiler, calls, rounds = Profiler(), 200, []
    for _ in range(5):
        start = time.perf_counter()
        for _ in range(calls):
            with profiler.stage("floor"):
                pass
        rounds.append(time.perf_counter() - start)
    return 1e3 * min(rounds) / calls
