"""What libmip.so gives the adapter: agent/python/core.c."""

from collections.abc import Callable
from types import CodeType
from typing import Any, Literal, Protocol

Hook = Literal[
    "discover",  # (code, globals): code that was not passed to ignore() is about to run for the first time
    "stepped_aside",  # (): a recursion was too deep to watch
    "follow_greenlets",  # (): once on each thread, before its next stage
    "module_sites",  # a dict: id(module) -> (weak references to it and to its model, its site, ...)
    "name_module",  # (module, is_outermost): it is being called, and is not in that dict
    "before_pass",  # (module, args, kwargs) -> None, or a function to get (result, has_failed) afterwards
    "set_compiler",  # torch.compile's own switch, to keep it off the adapter's frames
    "change",  # (patterns, their offset): `mip ctl` has changed them
    "running_task",  # () -> asyncio's on this thread, or None
]

# What to make of one call: (the site of its stage or 0, finish, the Work that it is for, a stand-in for the
# last of the probe's arguments); the last three may be None. finish() gets (RETURNS, result), (THROWS, the
# exception's class) or (YIELDS, value), unless that Work has ended.
Advice = tuple[int, Callable[[int, Any], object] | None, object, object]

# (site, shape, before, when, arguments), with the constants of probes.py. before() gets the arguments, and
# returns an Advice or None. `when` may be a dict, which must not be empty. Each argument is (its position or
# -1, its name, its default).
Probe = tuple[
    int, int, Callable[..., Advice | None] | None, int | dict[Any, Any], tuple[tuple[int, str, object], ...]
]

class Core(Protocol):
    def source(self, name: str, /) -> bytes | None:
        """The text of assets/NAME.py."""
    def set_hook(self, name: Hook, value: object, /) -> None: ...
    def send_message(self, message: bytes, /) -> int:
        """Waits for the collector; 0 if it does not answer."""
    def matches(self, glob: str, text: str, /) -> int: ...
    def site(self, kind: int, label: bytes, /) -> int:
        """The number that events carry for a label; 0 if there is no room for it."""
    def ignore(self, code: CodeType, /) -> None: ...
    def time_calls(self, code: CodeType, site: int, /) -> None: ...
    def observe(
        self,
        code: CodeType,
        arguments: tuple[tuple[int, str], ...],
        observer: Callable[..., object] | None,
        /,
    ) -> None:
        """Passes up to three arguments to the observer at each start. With none, they are a module's."""
    def follow(self, code: CodeType, /) -> None:
        """Ranges that this generator opens, in its running call too, are suspended with it."""
    def begin_range(self, owner: object, site: int, /) -> None: ...
    def end_range(self, owner: object, exception: object, /) -> None: ...
    def on_module_freed(self, reference: object, /) -> None:
        """The callback of each weak reference in module_sites."""
    def leave_out(self) -> None: ...
    def will_await_peer(self) -> None:
        """The innermost stage's next await is for a lock, an event or a queue."""
    def count_compiles(self, change: int, /) -> None:
        """1 as this thread begins one, and -1 as it ends."""
    def mip_times_collections(self, phase: str, details: object, /) -> None: ...
    def on_greenlet_switch(self, event: str, greenlets: object, /) -> None: ...
    def unseen(self, function: Callable[..., object], /) -> Callable[..., None]:
        """Calls it as a hook is called: no tracer, profiler or compiler sees it."""
    def divert(self, function: object, probe: Probe, /) -> int:
        """Sees each call of one function object, with any settings. 0 if it cannot be had."""
    def probe_code(self, code: CodeType, probe: Probe, /) -> None:
        """The same for all functions with that code, as time_calls() sees them. It takes no stand-in."""
    def watch_frames(self, is_on: bool, /) -> int:
        """Whether `discover` and time_calls() are to work from now on, also on code that was ignored."""
    def all_functions(self, get_objects: Callable[[], list[Any]], modules: object, /) -> list[Any]:
        """With those that gc.freeze() has hidden. No other thread sees the list of all objects."""
    def stop_timing(self, sites: dict[int, Any], /) -> None:
        """Undoes time_calls()."""
    def hush(self, site: int, is_hushed: object, /) -> None:
        """Probes and their advice make no stage of a site that is hushed."""
    def is_timed(self, code: CodeType, /) -> int: ...
    def stand_in(self, function: object, before: Callable[..., Advice | None], /) -> object:
        """Passes for the function. before() gets the positional arguments of each call."""
    def name_stage(self, site: int, /) -> None:
        """The innermost call that has an Advice and no stage is this stage from now on."""
    def work(self) -> Any:
        """The Work of the running code; None if there is none, or it has ended."""
    def now(self) -> int:
        """time.monotonic_ns()"""
    def begin_request(self, web: object, method: object, descriptor: object, /) -> Any:
        """A new Request of web.py, which began when data last came to that socket."""
    def end_request(self, request: object, mark: int, /) -> None:
        """`mark` is the role FAIL or CANCEL, or 0."""
    def asgi_probe(self, web: object, /) -> Callable[[object, object], Advice | None]:
        """The `before` of an ASGI application, which gets its scope and send()."""
    def peek(self, start: object, /, *path: str | int) -> Any:
        """Follows attributes, keys and indices. None where one is missing, or code would have to run."""
    def roles(self) -> dict[str, int]: ...
    def fact(
        self,
        role: int,
        probe: int,
        id: object,
        number: int = 0,
        other: object = None,
        text: bytes | None = None,
        /,
    ) -> None:
        """See mip_request_contract.h. An id is None, a str, an int, or a word and an int."""
    def fact_for_thread(self, role: int, id: object, thread: int, /) -> None:
        """About the open step of the thread with that native id."""
