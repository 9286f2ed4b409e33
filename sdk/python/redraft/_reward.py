"""A graph as a reward function for TRL's trainers."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ._program import ProgramError

if TYPE_CHECKING:
    from ._client import Engine

# The fields under which a graph may read what the policy wrote.
COMPLETION = "completion", "completions"
PROMPT = "prompt", "prompts"


def _text_of(turns: Any, role: str) -> str:
    """Of the last turn with that role, when they are a conversation."""
    if isinstance(turns, str):
        return turns
    content = next((turn.get("content") for turn in reversed(turns) if turn["role"] == role), "")
    if content is None or isinstance(content, str):
        return content or ""
    return "\n".join(part["text"] for part in content if part["type"] == "text")


def _as_wanted(turns: Any, role: str, field: str, port_type: str) -> Any:
    """Or the port would refuse every completion, and that would count against the policy."""
    if port_type in ("text", "scalar", "any"):
        return _text_of(turns, role)
    if port_type in ("list", "list<record>") and not isinstance(turns, str):
        return turns
    raise ProgramError(
        f"the graph takes '{field}' as {port_type}, but it is "
        f"{'text' if isinstance(turns, str) else 'text, or a list of turns'}; a function takes a "
        "batch only if it is also hinted `-> list[float]`"
    )


class Reward:
    """Each item has `prompt` and `completion` as text, and the columns that the graph reads.

    A completion that the graph cannot use scores the lowest. Any other failure gives None, for
    which TRL leaves the completion out.
    """

    def __init__(self, engine: Engine, graph: str, port: str | None) -> None:
        self.__name__ = graph  # TRL logs it under this.
        self._engine = engine
        self._endpoint = engine._endpoint(graph)
        outputs = self._endpoint.outputs
        scored = [f"{node}.score" for node, ports in outputs.items() if "score" in ports]
        if port is None and "out.score" not in scored and len(scored) != 1:
            ports = [f"{node}.{port}" for node in outputs for port in outputs[node]]
            raise ProgramError(f"name the reward's port, one of: {', '.join(ports)}")
        tested = [name for name in COMPLETION if name in self._endpoint.fields]
        if not tested:
            raise ProgramError(
                f"the graph '{graph}' never reads the completion; bind a port to item.completion"
            )
        self._keys = {"reward": port or scored[-1], "tested": tested}
        engine._run(graph, [], **self._keys)  # A wrong port is refused now, and not in training.

    def __call__(
        self, prompts: Sequence[Any], completions: Sequence[Any], **columns: Any
    ) -> list[float | None]:
        if len(prompts) != len(completions):
            raise ValueError(f"there are {len(prompts)} prompts for {len(completions)} completions")
        for fields, given, role in (
            (PROMPT, prompts, "user"),
            (COMPLETION, completions, "assistant"),
        ):
            for field in set(fields) & set(self._endpoint.fields):
                port_type = self._endpoint.fields[field]
                columns[field] = [_as_wanted(it, role, field, port_type) for it in given]
        if "image" in columns:
            columns.setdefault("images", columns["image"])
        if missing := [name for name in self._endpoint.required if name not in columns]:
            raise ProgramError(f"the graph reads '{missing[0]}', and the data has no such column")
        names = [name for name in columns if name in self._endpoint.fields or name == "id"]
        items = [dict(zip(names, row)) for row in zip(*(columns[name] for name in names))]
        results = self._engine._run(self.__name__, items, **self._keys)

        unscored = [result["failure"] for result in results if result["reward"] is None]
        if unscored:
            failure = unscored[0] or {"message": f"there is no number at {self._keys['reward']}"}
            cause = failure.get("traceback") or failure["message"]
            if len(unscored) == len(results):
                raise ProgramError(f"no completion could be scored: {cause}")
            warnings.warn(f"{len(unscored)} completion(s) have no score: {cause}", stacklevel=2)
        for failure in (result["failure"] for result in results if result["failure"]):
            if failure["tested"] and "traceback" in failure:
                message = "a completion scores the lowest, since it raised this"
                warnings.warn(f"{message}:\n{failure['traceback']}", stacklevel=2)
                break
        return [result["reward"] for result in results]
