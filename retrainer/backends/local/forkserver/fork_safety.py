"""Decides whether a user's command would do the same in a fork as in a fresh process."""

import os
import re
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

from retrainer.backends.local.forkserver.preload import WORTHWHILE
from retrainer.core.spec.commands import PLACEHOLDER

_PLAIN = re.compile(r"""[\w@%+=:,./ \t"'-]*""")
# In a fork the libraries have already been found, and have already read their settings.
_HAZARDS = {
    "sets environment variables": re.compile(
        r"environ\s*(\[[^\n]*?\]\s*[+|]?=(?!=)|\|=|\.(update|setdefault|pop|clear)\b)"
        # Or gives it another name.
        r"|=\s*(os\.)?environ[ \t]*[\r\n#;]|environ\s+as\b"
        r"|del\s+(os\.)?environ|putenv|dotenv"
    ),
    "installs packages": re.compile(r"\b(pip3?|conda|uv)\W+install|import pip\b|from pip\b"),
}
_MOST_BYTES = 20 << 20


@dataclass(frozen=True)
class ScriptAnalysis:
    # Why it must start cold, if it must.
    obstacle: str | None
    # Every word of its Python files.
    words: frozenset[str] = frozenset()


def analyse_script(command: str, code: Path) -> ScriptAnalysis:
    if (entry := _entry(command, code)) is None:
        return ScriptAnalysis(
            "the command is more than `python FILE.py` or `python -m MODULE` with plain arguments"
        )
    files = [path for path in code.rglob("*.py") if path.is_file()]
    if sum(path.stat().st_size for path in files) > _MOST_BYTES:
        return ScriptAnalysis("the code is too long to check")
    text = "\n".join(path.read_text("utf-8", errors="replace") for path in files)
    if not (words := frozenset(re.findall(r"\w+", text))) & WORTHWHILE:
        return ScriptAnalysis("")
    if hazard := next((what for what, pattern in _HAZARDS.items() if pattern.search(text)), None):
        return ScriptAnalysis(f"the code {hazard}")
    paths = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    if any(path and not os.path.isabs(path) for path in paths) or (code / "matplotlibrc").exists():
        return ScriptAnalysis("imports depend on the working directory")
    own = code.rglob("*") if "sys.path" in text else entry.iterdir()
    names = {path.stem for path in own if path.suffix == ".py" or (path / "__init__.py").exists()}
    if hidden := sorted(names & (sys.modules.keys() | WORTHWHILE) - {"__main__"}):
        return ScriptAnalysis(f"the code has a module called {hidden[0]}, as a library does")
    return ScriptAnalysis(None, words)


def _entry(command: str, code: Path) -> Path | None:
    """The folder that Python would search first, if the command is one plain call of the job's own code."""
    if not _PLAIN.fullmatch(plain := PLACEHOLDER.sub("%", command).strip()):
        return None
    try:
        program, *rest = shlex.split(plain)
    except ValueError:
        return None
    if program not in ("python", "python3"):
        return None
    match rest[rest[:1] == ["-u"] :]:
        case ["-m", module, *_] if re.fullmatch(r"[\w.]+", module):
            path = code.joinpath(*module.split("."))
            return code if path.with_suffix(".py").is_file() or (path / "__main__.py").is_file() else None
        case [file, *_] if file.endswith(".py") and (script := (code / file).resolve()).is_file():
            return script.parent if script.is_relative_to(code.resolve()) else None
    return None
