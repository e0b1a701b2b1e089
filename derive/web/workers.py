"""A pool of worker processes with limits on time and memory, and cancellation by key."""

import importlib
import multiprocessing
import signal
import threading
import time
from multiprocessing.connection import Connection

import psutil

from derive.web.actions import Request, Response, handle_request

_WARM_UP_MODULE = "derive.web.warm_up"
_POLL_SECONDS = 0.02
_IDLE_COUNT = 2  # the page sends the preview and the open tab together


def _serve_requests(connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the server stops its workers on Ctrl-C
    importlib.import_module(_WARM_UP_MODULE)
    try:
        while True:
            connection.send(handle_request(connection.recv()))
    except (EOFError, BrokenPipeError):  # the server has exited
        return


class Worker:
    def __init__(self) -> None:
        # A fork server is warmed up once, so replacing a killed worker takes milliseconds.
        has_fork_server = "forkserver" in multiprocessing.get_all_start_methods()
        context = multiprocessing.get_context("forkserver" if has_fork_server else "spawn")
        context.set_forkserver_preload([_WARM_UP_MODULE])
        self.connection, child_connection = context.Pipe()
        self.process = context.Process(  # type: ignore[attr-defined]
            target=_serve_requests, args=(child_connection,), daemon=True
        )
        self.process.start()
        child_connection.close()

    def get_memory_bytes(self) -> int:
        return psutil.Process(self.process.pid).memory_info().rss

    def kill_process(self) -> None:
        self.process.kill()
        self.process.join()
        self.connection.close()


class RequestAbortedError(Exception):
    """A request was cancelled or exceeded a limit."""


class WorkerPool:
    def __init__(self, timeout: float = 30, memory_bytes: int = 2**30, max_running: int = 6):
        self.timeout, self.memory_bytes = timeout, memory_bytes
        self._slots = threading.Semaphore(max_running)
        self._lock = threading.Lock()
        self._cancellations: dict[str, threading.Event] = {}
        self._idle = [Worker() for _ in range(_IDLE_COUNT)]

    def run_request(self, key: str, request: Request) -> Response:
        """Run `request` in a worker, and cancel the running request that has the same `key`."""
        cancellation = threading.Event()
        with self._lock:
            self._cancellations.setdefault(key, threading.Event()).set()
            self._cancellations[key] = cancellation
        try:
            with self._slots:
                return self._run_in_worker(request, cancellation)
        except RequestAbortedError as error:
            return {"error": str(error), "cancelled": cancellation.is_set()}
        finally:
            with self._lock:
                if self._cancellations.get(key) is cancellation:
                    del self._cancellations[key]

    def stop_workers(self) -> None:
        with self._lock:
            for cancellation in self._cancellations.values():
                cancellation.set()
            while self._idle:
                self._idle.pop().kill_process()

    def _run_in_worker(self, request: Request, cancellation: threading.Event) -> Response:
        with self._lock:
            worker = self._idle.pop() if self._idle else Worker()
        try:
            response = self._wait_for_response(worker, request, cancellation)
        except RequestAbortedError:
            worker.kill_process()
            self._release_worker(Worker())
            raise
        self._release_worker(worker)
        return response

    def _release_worker(self, worker: Worker) -> None:
        with self._lock:
            if len(self._idle) < _IDLE_COUNT:
                self._idle.append(worker)
                return
        worker.kill_process()

    def _wait_for_response(
        self, worker: Worker, request: Request, cancellation: threading.Event
    ) -> Response:
        deadline = time.monotonic() + self.timeout
        remedy = "The command line has no such limit."
        try:
            worker.connection.send(request)
            while not worker.connection.poll(_POLL_SECONDS):
                if cancellation.is_set():
                    raise RequestAbortedError("A newer request replaced this one.")
                if time.monotonic() > deadline:
                    raise RequestAbortedError(f"This took over {self.timeout:g} s. {remedy}")
                if worker.get_memory_bytes() > self.memory_bytes:
                    megabytes = self.memory_bytes >> 20
                    raise RequestAbortedError(f"This needed over {megabytes} MB. {remedy}")
            return worker.connection.recv()
        except (EOFError, OSError, psutil.Error):
            raise RequestAbortedError("The worker process exited unexpectedly.") from None
