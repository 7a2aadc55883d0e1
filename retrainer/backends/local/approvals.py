"""The local workspace's requests for approval, and the decisions on them."""

from retrainer.backends.local.state.layout import Layout
from retrainer.backends.local.state.locks import locked
from retrainer.core.system.atomic_files import write_atomically


class LocalApprovals:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def files(self, name: str) -> dict[str, bytes]:
        return {file.name: file.read_bytes() for file in (self._layout.approvals / name).glob("*.json")}

    def create(self, name: str, file: str, text: str) -> None:
        (folder := self._layout.approvals / name).mkdir(parents=True, exist_ok=True)
        with locked(self._layout.lock(f"approvals-{name}")):
            if not (folder / file).exists():
                write_atomically(folder / file, text)
