"""The JSON bodies that the HTTP API takes."""

from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from ...errors import RetapeError
from ...wire.http.exchange import Clue
from ...wire.json.exact import loads_exact

Model = TypeVar("Model", bound=BaseModel)


class Body(BaseModel):
    """A request's body, in which an unknown member is an error."""

    model_config = ConfigDict(extra="forbid", defer_build=True)


class ExecutionStart(Body):
    """A tool's report that it has started to run."""

    tool: str
    arguments: Any = None
    call_id: str | None = None
    idempotency_key: str | None = None
    read_only: bool = False
    idempotent: bool = False
    # Reports that come in different ways may be about one run.
    reporter: str = ""
    function: str | None = None
    clue: Clue | None = None


class ExecutionEnd(Body):
    """A tool's report of how its run ended."""

    id: int | None = None
    status: Literal["finished", "refused", "failed", "cancelled"]


class FaultsToArm(Body):
    """Faults for the requests that follow."""

    faults: list[str]
    seed: int | None = None


def as_json(body: bytes) -> Any:
    try:
        return loads_exact(body or b"{}")
    except ValueError as error:
        raise RetapeError(f"the body is not JSON ({error}). Send a JSON object.") from None


def parsed(model: type[Model], body: bytes) -> Model:
    try:
        return model.model_validate(as_json(body))
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"])) or "the body"
        fields = ", ".join(model.model_fields)
        raise RetapeError(f"{place}: {problem['msg']}. The members are {fields}.") from None
