"""What the `ai` loop needs of a model API."""

from dataclasses import dataclass
from typing import Protocol

from toolstash.protocol.replies import CallError
from toolstash.rules.outcome import CallFailed

CUT_SHORT = "The model's reply was cut short at its token limit, which `model.options` can raise."
FILTERED = "The model refused, or its reply was filtered."
UNREADABLE = "The model's reply is not in the form that its API defines."


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    # As the model wrote them, which may not be JSON.
    arguments: str


@dataclass(frozen=True)
class ToolAnswer:
    id: str
    text: str


@dataclass(frozen=True)
class Turn:
    text: str
    calls: list[ToolCall]
    input_tokens: int
    output_tokens: int
    # Why neither the text nor the calls can be trusted.
    fault: str | None = None
    # The API couldn't read what the model wrote, and the model may try again.
    malformed: bool = False


class ModelFailed(CallFailed):
    def __init__(self, failure: CallError) -> None:
        super().__init__(failure.code, failure.message)
        self.failure = failure


class Chat(Protocol):
    """One conversation, which keeps its messages in the API's own form."""

    def say(self, text: str) -> None:
        """Add a message from the user."""

    def answer(self, answers: list[ToolAnswer]) -> None:
        """Add the answers to the last turn's calls."""

    def ask(self) -> Turn:
        """Get and add the model's next turn. Raises CallFailed."""
