"""A small service in each framework. `web_apps.py APP SERVER OPTION` serves one, and prints its port."""

import asyncio
import queue
import socket
import sys
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor


def compute(seconds):
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        pass


def chunks():
    for _ in range(3):
        time.sleep(0.03)
        yield b"chunk"


def endless():
    while True:
        time.sleep(0.01)
        yield b"x" * 1000


def fastapi_app():
    from fastapi import APIRouter, FastAPI, HTTPException
    from fastapi.responses import PlainTextResponse, StreamingResponse
    from starlette.applications import Starlette
    from starlette.routing import Route

    app, router = FastAPI(), APIRouter()

    @app.middleware("http")
    async def in_a_task_of_its_own(request, call_next):
        return await call_next(request)

    @app.api_route("/item/{name}", methods=["GET", "POST"])
    def item(name: str):
        return {"length": len(name)}

    @app.get("/refuse")
    async def refuse():
        raise HTTPException(418)

    @app.get("/crash")
    async def crash():
        raise ValueError

    @app.get("/stream")
    def stream():
        return StreamingResponse(chunks())

    @app.get("/endless")
    def never_ends():
        return StreamingResponse(endless())

    @router.get("/user/{number:int}")
    async def user(number: int):
        return number

    app.include_router(router, prefix="/v2")
    app.mount("/inner", Starlette(routes=[Route("/{page}", lambda _: PlainTextResponse("inner"))]))
    return app


def starlette_app():
    """Each way to hand work over."""
    from starlette.applications import Starlette
    from starlette.responses import PlainTextResponse, StreamingResponse
    from starlette.routing import Route

    pool, jobs, tasks = ThreadPoolExecutor(1), queue.Queue(), []
    arrived, napping = [], asyncio.Event()

    def batcher():
        while True:
            futures = [jobs.get()[1] for _ in range(4)]
            compute(0.05)
            for future in futures:
                future.set_result(None)

    async def loop_batcher(items):
        while True:
            futures = [(await items.get())["future"] for _ in range(4)]
            await asyncio.to_thread(compute, 0.05)
            for future in futures:
                future.set_result(None)

    async def in_task():
        compute(0.05)

    async def task():
        await asyncio.create_task(in_task())

    async def to_thread():
        await asyncio.to_thread(compute, 0.05)

    async def executor():
        await asyncio.get_running_loop().run_in_executor(pool, compute, 0.05)

    async def batch():
        jobs.put(("input", future := Future()))
        await asyncio.wrap_future(future)

    async def loop_batch():
        if not tasks:
            tasks.append(asyncio.Queue())
            tasks.append(asyncio.create_task(loop_batcher(tasks[0])))
        await tasks[0].put({"future": (future := asyncio.get_running_loop().create_future())})
        await future

    async def one_at_a_time():
        semaphore = asyncio.Semaphore(0)
        asyncio.get_running_loop().call_later(0.2, semaphore.release)
        await semaphore.acquire()
        await asyncio.sleep(0.1)

    async def meet():
        arrived.append(None)
        while len(arrived) < 2:
            await asyncio.sleep(0.001)

    async def nap():
        await meet()
        napping.set()
        await asyncio.sleep(0.2)

    async def block():
        time.sleep(0.6)

    async def disturb():
        await meet()
        await napping.wait()
        await block()

    async def quick():
        pass

    def route(work):
        async def handler(_):
            await work()
            return PlainTextResponse("done")

        return Route(f"/{work.__name__}", handler)

    def pooled_stream():
        for _ in range(4):
            yield compute(0.05) or b"."

    async def looped_stream():
        for chunk in pooled_stream():
            yield chunk

    async def napping_stream():
        for _ in range(4):
            yield await asyncio.sleep(0.05, b".")

    def stream(chunks):
        async def handler(_):
            return StreamingResponse(chunks())

        return Route(f"/{chunks.__name__}", handler)

    threading.Thread(target=batcher, daemon=True).start()
    works = task, to_thread, executor, batch, loop_batch, one_at_a_time, nap, disturb, block, quick
    return Starlette(
        routes=[*map(route, works), *map(stream, (pooled_stream, looped_stream, napping_stream))]
    )


def bare_asgi_app():
    async def application(scope, receive, send):
        await send({"type": "http.response.start", "status": 201})
        await send({"type": "http.response.body", "body": b"bare"})

    return application


def bare_wsgi_app():
    def application(environ, start_response):
        start_response("201 Created", [])
        return [b"bare"]

    return application


def flask_app():
    from flask import Flask, abort

    app = Flask("service")

    @app.route("/item/<name>", methods=["GET", "POST"])
    def item(name):
        return {"length": len(name)}

    app.add_url_rule("/refuse", "refuse", lambda: abort(418))
    app.add_url_rule("/crash", "crash", lambda: 1 / 0)
    app.add_url_rule("/stream", "stream", chunks)
    app.add_url_rule("/endless", "endless", endless)
    return app


urlpatterns = []


def configure_django(wrap):
    from django.conf import settings
    from django.http import HttpResponse, JsonResponse, StreamingHttpResponse
    from django.urls import path

    def item(request, name):
        return JsonResponse({"length": len(name)})

    settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["127.0.0.1"], SECRET_KEY="test")
    urlpatterns.extend(
        [
            path("item/<name>", item),
            path("refuse", lambda _: HttpResponse(status=418)),
            path("crash", lambda _: 1 / 0),
            path("stream", lambda _: StreamingHttpResponse(wrap(chunks()))),
            path("endless", lambda _: StreamingHttpResponse(wrap(endless()))),
        ]
    )


def django_wsgi_app():
    from django.core.wsgi import get_wsgi_application

    configure_django(iter)
    return get_wsgi_application()


def django_asgi_app():
    from django.core.asgi import get_asgi_application

    async def asynchronous(parts):
        for part in parts:
            yield part
            await asyncio.sleep(0)

    configure_django(asynchronous)
    return get_asgi_application()


def serve(name, server, option):
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    if server == "uvicorn":
        import uvicorn

        config = uvicorn.Config(globals()[name](), loop=option, log_level="critical", lifespan="off")
        uvicorn.Server(config).run([listener])
    elif server == "wsgiref":
        from wsgiref.simple_server import make_server

        simple = make_server("127.0.0.1", 0, globals()[name]())
        simple.socket = listener
        simple.serve_forever()
    else:
        from gunicorn.app.wsgiapp import run

        sys.argv[1:] = [f"--bind=fd://{listener.detach()}", f"--worker-class={option}", f"web_apps:{name}()"]
        sys.argv.append("--no-control-socket")
        run()


if __name__ == "__main__":
    serve(*sys.argv[1:])
