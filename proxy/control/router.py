"""The HTTP API under `/_retape/`: who may call it, and which function answers."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from hmac import compare_digest
from typing import Any

from ...errors import RetapeError
from ...wire.http.exchange import Request, Response, header
from ...wire.json.exact import dumps
from ..pipeline import now
from ..session import Session

CONTROL_PREFIX = "/_retape/"
NONE_SELECTED = "no cassette is selected. PUT one to /_retape/cassette first."


@dataclass(frozen=True, slots=True)
class ApiCall:
    """One call to the API."""

    scope: str
    # The scope's root, by the name that the caller reached this server under.
    url: str
    selected: Session | None
    # What follows the endpoint's name in the path.
    item: str
    body: bytes
    arrived: float

    @property
    def session(self) -> Session:
        if self.selected is None:
            raise RetapeError(NONE_SELECTED)
        return self.selected


# Gives the answer as a JSON value, or raises RetapeError.
ApiHandler = Callable[[ApiCall], Awaitable[Any]]


class Control:
    """Checks the token of a call to the API, and passes the call to its endpoint."""

    def __init__(self) -> None:
        # When it is set, every call but the health check must carry it.
        self.token: str | None = None
        # By method and name. Higher layers add their own.
        self.endpoints: dict[tuple[str, str], ApiHandler] = {
            ("GET", "health"): _health,
            ("POST", "executions"): _report_execution,
            ("POST", "faults"): _arm_faults,
        }

    async def answer(
        self, request: Request, scope: str, url: str, session: Session | None
    ) -> Response:
        name, _, item = request.endpoint.path.removeprefix(CONTROL_PREFIX).partition("/")
        if name != "health" and not self._carries_token(request):
            return _error(401, "send the server's token, as `Authorization: Bearer $RETAPE_TOKEN`.")
        endpoint = self.endpoints.get((request.method, name))
        if endpoint is None:
            known = ", ".join(f"{method} {name}" for method, name in self.endpoints)
            return _error(404, f"there is no such endpoint. Under {CONTROL_PREFIX} are: {known}.")
        try:
            return _json(
                200, await endpoint(ApiCall(scope, url, session, item, request.body, now()))
            )
        except RetapeError as error:
            return _error(400, str(error))

    def settings(self) -> dict[str, str]:
        return {"RETAPE_TOKEN": self.token} if self.token else {}

    def _carries_token(self, request: Request) -> bool:
        given = (header(request.headers, "authorization") or "").encode(errors="surrogatepass")
        return not self.token or compare_digest(given, f"Bearer {self.token}".encode())


async def _health(_: ApiCall) -> Any:
    return {"status": "ok"}


async def _report_execution(call: ApiCall) -> Any:
    from .ledger import take_report

    return {"id": await take_report(call.session, call.item, call.body, call.arrived)}


async def _arm_faults(call: ApiCall) -> Any:
    from .bodies import FaultsToArm, parsed

    wanted = parsed(FaultsToArm, call.body)
    call.session.arm(wanted.faults, wanted.seed)
    return {"armed": wanted.faults}


def _json(status: int, value: Any) -> Response:
    return Response(status, [("content-type", "application/json")], dumps(value))


def _error(status: int, message: str) -> Response:
    return _json(status, {"error": {"message": f"retape: {message}"}})
