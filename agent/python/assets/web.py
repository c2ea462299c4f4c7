"""The web preset: each call of an ASGI or WSGI application is a request, and its router names it.

Of a request, only the method, the route's template and X-Request-Id are read. web.c does what every
request needs; it reads the Adapter's attributes and the Request's slots.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from adapter import Host
    from core import Advice, Probe

METHODS = "GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS", "PATCH", "QUERY"
SOCKET_MODULES = {"socket", "ssl", "gevent._socket3"}  # whose objects are safe to ask for their descriptor
ROLES = "SHOW", "ROUTE", "STATUS", "FAIL", "CANCEL"
FIELDS = "connection", "has_route", "method", "prefix"  # web.c relies on their alphabetical order
REMEMBERED = 4096
NOTHING: Advice = 0, None, None, None


class Adapter:
    def __init__(self, host: Host) -> None:
        self.host, self.core, self.as_text = host, host.core, host.load("values").as_text
        self.probes, self.presets = host.load("probes"), host.load("presets")
        self.feature = host.feature("the web preset")
        self.Request = request_class(self)
        self.methods, self.new_id = dict.fromkeys(METHODS), self.probes.new_id
        self.meet, self.greet = self.feature.guard(self._meet), self.feature.guard(self._greet)
        self.has_router = self.is_prepared = False
        self.routes: dict[tuple[str, str, str], tuple[int, bytes]] = {}
        self.handlers: dict[int, object] = {}  # by address, as a handler's class may define __eq__
        self.descriptors: dict[int, tuple[object, object]] = {}  # by the address of a transport

    # ---- Applications ----

    def prepare(self) -> None:
        """This compiles code, and may set off a full collection. A known server has it done as it loads."""
        self.is_prepared = True
        self.presets.adapter_named(self.host, "handovers.install")()

    def _meet(self, client: object, transport: Any) -> object:
        """Returns the descriptor of a new connection. Its pair of host and port tells it from a later one."""
        if not self.is_prepared:
            self.prepare()
        descriptor = self.core.peek(transport, "_sock_fd")
        if descriptor is None and type(transport).__module__ == "uvloop.loop":
            socket = transport.get_extra_info("socket")
            descriptor = socket and socket.fileno()
        if len(self.descriptors) >= REMEMBERED:
            self.descriptors.clear()
        if type(client) is tuple:
            self.descriptors[id(transport)] = client, descriptor
        return descriptor

    def _greet(self, request: Any, shown: object) -> int:
        """Returns the site of its stage, if no router will name one."""
        if shown:
            request.show(self.as_text(shown))
        return 0 if self.has_router else self.route("/*", None, request)

    def begin_wsgi(self, environ: Any, start_response: object) -> Advice | None:
        if type(environ) is not dict:
            return None
        if not self.is_prepared:
            self.prepare()
        socket: Any = environ.get("gunicorn.socket") or environ.get("werkzeug.socket")
        descriptor = socket.fileno() if type(socket).__module__ in SOCKET_MODULES else None
        request = self.core.begin_request(self, environ.get("REQUEST_METHOD"), descriptor)
        site = self._greet(request, environ.get("HTTP_X_REQUEST_ID"))
        return site, request.close, request, self.core.stand_in(start_response, request.start_response)

    def application(self, function: Any, is_asgi: bool, skipped: int = 1) -> Probe:
        """Its arguments go by position, after `skipped` that are bound."""
        names = (*self.probes.parameters_of(function.__code__), "", "", "", "")
        arguments = tuple((place, names[place], None) for place in (skipped, skipped + 1 + is_asgi))
        before = self.core.asgi_probe(self) if is_asgi else self.feature.guard(self.begin_wsgi)
        shape = self.probes.COROUTINE if is_asgi else self.probes.BODY
        return 0, shape, before, self.probes.OUTSIDE_REQUEST, arguments

    def asgi(self, function: Any) -> Probe:
        return self.application(function, True)

    def wsgi(self, function: Any) -> Probe:
        return self.application(function, False)

    def serve(self, app: object, is_asgi: bool) -> None:
        """Whatever a server is given: a function, a method, or an object with __call__."""
        self.prepare()
        skipped = int(not self.presets.is_function(app))
        peek = self.core.peek
        function: Any = (peek(app, "__func__") or peek(type(app), "__call__")) if skipped else app
        if not self.presets.is_function(function) or issubclass(type(app), type):
            return
        if (self.probes.shape_of(function.__code__) == self.probes.COROUTINE) == is_asgi:
            self.presets.divert(self.host, function, self.application(function, is_asgi, skipped))

    def serve_asgi(self, app: object) -> None:
        self.serve(app, True)

    def serve_wsgi(self, app: object) -> None:
        self.serve(app, False)

    # ---- Routes ----

    def route(self, template: object, handler: object, request: Any = None) -> int:
        """Returns the site of its stage. Only the first counts: a handler may itself call an application."""
        request = request or self.core.work()
        if type(request) is not self.Request or request.has_route or type(template) is not str:
            return 0
        if handler is not None and id(handler) not in self.handlers:
            self.time_handler(handler)
        key = request.method, request.prefix, template
        known = self.routes.get(key)
        if known is None:
            if len(self.routes) >= REMEMBERED:
                self.routes.clear()
            label = "{} {}{}".format(*key)
            known = self.routes[key] = self.host.function_site(label, "", ""), self.as_text(label)
        request.name(known[1])
        return known[0]

    def time_handler(self, handler: object) -> None:
        if id(handler) in self.handlers or len(self.handlers) >= REMEMBERED:
            return
        self.handlers[id(handler)] = handler
        view = handler if issubclass(type(handler), type) else self.core.peek(handler, "view_class")
        for method in (
            [self.core.peek(view, name.lower()) for name in METHODS] if view is not None else [handler]
        ):
            function = self.presets.innermost(self.host, method)
            site = self.presets.site_for(self.host, function) if function else 0
            if site:
                shape = self.probes.shape_of(function.__code__)
                self.presets.divert(self.host, function, (site, shape, None, self.probes.ALWAYS, ()))

    def router(self, function: Any, before: Any, *names: str) -> Probe:
        self.has_router = True
        when = self.probes.IN_REQUEST
        made: Probe = self.presets.probe_of(self.host, self.feature, function, before, when, names)
        return made

    def starlette_route(self, function: Any) -> Probe:
        def before(route: object, scope: object) -> Advice | None:
            # A router that FastAPI includes keeps its routes, and their whole paths are beside them.
            included = peek(scope, "fastapi", "effective_route_context")
            whole = peek(included, "path") if peek(included, "original_route") is route else None
            site = self.route(whole or peek(route, "path"), peek(route, "endpoint"))
            return (site, None, None, None) if site else None

        peek = self.core.peek
        return self.router(function, before, "self", "scope")

    def starlette_mount(self, function: Any) -> Probe:
        def before(mount: object) -> None:
            request, path = self.core.work(), self.core.peek(mount, "path")
            if type(request) is self.Request and type(path) is str:
                request.prefix += path

        return self.router(function, before, "self")

    def werkzeug_match(self, function: Any) -> Probe:
        def finish(ending: int, match: object) -> None:
            if ending == self.probes.RETURNS:
                self.core.name_stage(self.route(self.core.peek(match, 0, "rule"), None))

        advice = 0, self.feature.guard(finish), None, None
        return self.router(function, lambda: advice)

    def flask_views(self, function: Any) -> Probe:
        def before(app: object) -> None:
            views = self.core.peek(app, "view_functions")
            if type(views) is dict and counts.get(id(app)) != len(views):
                counts[id(app)] = len(views)
                for view in list(views.values()):
                    self.time_handler(view)

        counts: dict[int, int] = {}
        return self.router(function, before, "self")

    def django_match(self, function: Any) -> Probe:
        def finish(ending: int, match: object) -> None:
            template = self.core.peek(match, "route") if ending == self.probes.RETURNS else None
            if type(template) is str:
                self.core.name_stage(
                    self.route("/" + template.removeprefix("^"), self.core.peek(match, "func"))
                )

        advice = 0, self.feature.guard(finish), None, None
        return self.router(function, lambda: advice)

    def routed_inside(self, function: Any) -> Probe:
        """This call becomes the route's stage, since it is in another task than the application's."""
        return self.router(function, lambda: NOTHING)


def request_class(web: Adapter) -> type[Any]:
    fact, end, probes, guard = web.core.fact, web.core.end_request, web.probes, web.feature.guard
    show, route, status, fail, cancel = map(web.core.roles().__getitem__, ROLES)

    class Request(probes.Work):  # type: ignore[name-defined, misc]
        __slots__ = FIELDS

        def show(self, text: bytes | None) -> None:
            fact(show, 0, self.id, 0, None, text)

        def name(self, text: bytes) -> None:
            self.has_route = True
            fact(route, 0, self.id, 0, None, text)

        @guard
        def name_without_route(self) -> None:
            self.name(web.as_text(f"{self.method} {self.prefix + '/*' if self.prefix else '(no route)'}"))

        @guard
        def leave(self, ending: int, value: Any) -> None:
            """An application that returns half-way through its response has lost its client."""
            end(self, cancel if ending == probes.RETURNS or probes.is_cancellation(value) else fail)

        @guard
        def start_response(self, line: object = None, *_: object) -> None:
            if type(line) is str and line[:3].isdecimal() and self.id is not None:
                fact(status, 0, self.id, int(line[:3]))

        @guard
        def close(self, ending: int, value: Any) -> None:
            end(self, 0 if ending == probes.RETURNS else cancel if probes.is_cancellation(value) else fail)

    return Request
