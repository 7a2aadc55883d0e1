"""A deployment's instances: processes in the model's environment, each answering one request at a time."""

import asyncio
import shutil
from asyncio.subprocess import PIPE, Process
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from retrainer.backends.local.compute import thread_variables
from retrainer.backends.local.endpoints.state import DeploymentState, EndpointFolder
from retrainer.backends.local.envs.resolve import activation_env, python_of
from retrainer.core.code.snapshot import BUNDLED_PACKAGE
from retrainer.programs.serving.ipc import HEADER, error_response

LOAD_SECONDS = 600
_ENDED = (asyncio.IncompleteReadError, OSError)


class Pool:
    def __init__(self, folder: EndpointFolder, name: str, held: DeploymentState) -> None:
        self._folder, self._name, self._held = folder, name, held
        # None stands for an instance that is not running.
        self._idle: asyncio.LifoQueue[Process | None] = asyncio.LifoQueue()
        for _ in range(held.instances):
            self._idle.put_nowait(None)
        scratch = folder.deployment(name) / "bin"
        shutil.rmtree(scratch, ignore_errors=True)
        # Threads save a request little, and spin for each other on a busy machine. Instances scale better.
        inherited = thread_variables(1) | activation_env(folder.layout, held.environment, scratch)
        self._variables = inherited | held.variables
        self._asked = 0
        self.ready = False

    async def start(self) -> None:
        """Sets `ready` if every instance loads the model."""

        async def one() -> bool:
            process = await self._idle.get()
            with suppress(*_ENDED):
                process = process or await self._spawn()
            self._idle.put_nowait(process)
            return process is not None

        self.ready = all(await asyncio.gather(*(one() for _ in range(self._held.instances))))

    async def ask(self, content_type: bytes, body: bytes) -> tuple[int, bytes]:
        self._asked += 1
        try:
            # An instance may have been killed since its last request, and scoring changes nothing.
            for _ in range(2):
                try:
                    return await self._ask_one(content_type, body)
                except TimeoutError:
                    return 408, error_response(408, f"The model took more than {self._held.timeout:g} s.")
                except _ENDED:
                    continue
            return 503, error_response(
                503, "The model's process ended before it answered. See the deployment's log."
            )
        finally:
            self._asked -= 1

    async def close(self) -> None:
        """Once the requests that it has taken are answered."""
        while self._asked:
            await asyncio.sleep(0.02)
        while not self._idle.empty():
            if process := self._idle.get_nowait():
                _kill(process)
                await process.wait()

    async def _ask_one(self, content_type: bytes, body: bytes) -> tuple[int, bytes]:
        process, kept = await self._idle.get(), None
        try:
            if process is None or process.returncode is not None:
                process = await self._spawn()
            assert process.stdin is not None
            with _killing_on_failure(process):
                async with asyncio.timeout(self._held.timeout):
                    process.stdin.write(HEADER.pack(len(content_type), len(body)) + content_type + body)
                    reply = await _reply(process)
            kept = process
            return reply
        finally:
            self._idle.put_nowait(kept)

    async def _spawn(self) -> Process:
        layout, held = self._folder.layout, self._held
        with self._folder.log_of(self._name).open("ab") as log:
            process = await asyncio.create_subprocess_exec(
                python_of(layout, held.environment),
                *("-m", f"{BUNDLED_PACKAGE}.serving.worker", layout.models / held.entry),
                cwd=self._folder.deployment(self._name),
                env=self._variables,
                stdin=PIPE,
                stdout=PIPE,
                stderr=log,
            )
        with _killing_on_failure(process):
            await asyncio.wait_for(_reply(process), LOAD_SECONDS)
        return process


async def _reply(process: Process) -> tuple[int, bytes]:
    assert process.stdout is not None
    status, length = HEADER.unpack(await process.stdout.readexactly(HEADER.size))
    return status, await process.stdout.readexactly(length)


@contextmanager
def _killing_on_failure(process: Process) -> Iterator[None]:
    """Its late answer must never reach the next request."""
    try:
        yield
    except BaseException:
        _kill(process)
        raise


def _kill(process: Process) -> None:
    with suppress(ProcessLookupError):
        process.kill()
