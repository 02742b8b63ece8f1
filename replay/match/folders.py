"""Points a recorded tool call at the folders of the machine that replays it."""

from collections.abc import Callable
from urllib.parse import quote

from ...errors import RetapeError
from ...wire.http.exchange import Request, Response
from .folder_names import FolderFinder
from .keys import Matcher, Normal
from .mentions import movable


class UnsafeFolder(RetapeError):
    """The replay's folder would change what a recorded call does."""


def relocated(
    response: Response,
    recorded: Callable[[], Request],
    request: Request,
    normal: Normal,
    matcher: Matcher,
) -> Response:
    """`response` answered the `recorded` request, and is to answer `request`, which is `normal`.

    It is not changed, and comes back itself when no call names a folder that has moved.
    Raises UnsafeFolder.
    """
    if not normal.folders:
        return response
    old, new = movable(matcher.normalise(recorded()).folders), movable(normal.folders)
    moved = {name: new[name] for name, path in old.items() if new.get(name, path) != path}
    if not moved:
        return response
    # The adapters are slow to import, and most replays never need them.
    from ...wire.edit.changes import rewrite_arguments
    from .quotes import CarefulRewriter, UnsafePlace, is_plain

    def destination(name: str, lead: str) -> str | None:
        path = moved.get(name)
        return quote(path, errors="replace") if path and lead.endswith("file://") else path

    finder = FolderFinder(old)
    if all(map(is_plain, moved.values())):
        return rewrite_arguments(request, response, lambda text: finder.replace(text, destination))
    try:
        return rewrite_arguments(request, response, CarefulRewriter(finder, destination).arguments)
    except UnsafePlace as unsafe:
        awkward = next(path for path in moved.values() if not is_plain(path))
        raise UnsafeFolder(
            f"a recorded call was withheld from the agent. Its folder is now {awkward!r}, which "
            f"cannot be quoted safely in {str(unsafe)[:200]!r}. Replay in a folder whose path has "
            "only letters, digits, dots, hyphens and underscores."
        ) from None
