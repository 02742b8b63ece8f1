"""The hosts that SDKs and agents call on their own account, which have no place in a cassette."""

import re

from .http.exchange import Request, Response
from .json.exact import dumps

# Telemetry, tracing, and checks for updates or model lists. A `*` stays within one label.
_TELEMETRY = """
    ab.chatgpt.com statsig.anthropic.com api.statsig.com events.statsigapi.net statsigapi.net
    featureassets.org prodregistryv2.org cdn.growthbook.io play.googleapis.com models.dev
    models.opencode.ai *.rum.aliyuncs.com
    *.ingest.sentry.io *.ingest.*.sentry.io *.logs.datadoghq.com *.logs.*.datadoghq.com
    *.agent.datadoghq.com llmobs-intake.datadoghq.com app.posthog.com *.i.posthog.com
    api.segment.io api.mixpanel.com api2.amplitude.com *.google-analytics.com api.honeycomb.io
    dc.services.visualstudio.com *.in.applicationinsights.azure.com telemetry.crewai.com
    os-api.agno.com api.agentops.ai otlp.agentops.ai api.traceloop.com *.gateway.scarf.sh
    logfire-api.pydantic.dev logfire-us.pydantic.dev logfire-eu.pydantic.dev
"""
# Where a cloud SDK gets its credentials. On replay it is given placeholders.
_CREDENTIALS = """
    169.254.169.254 169.254.170.2 169.254.170.23 metadata.google.internal
    oidc.*.amazonaws.com portal.sso.*.amazonaws.com
"""
IGNORED_HOSTS = (*_TELEMETRY.split(), *_CREDENTIALS.split())

# The same, on hosts that also serve what an agent needs, such as a model or a prompt.
_IGNORED_URL = re.compile(
    r"https://(?:"
    r"api\.openai\.com/v1/traces/"
    r"|api\.anthropic\.com/api/(?!web/)"
    r"|chatgpt\.com/backend-api/(?!codex/(?:responses|models))"
    r"|(?:\w+\.)?api\.smith\.langchain\.com/(?:api/v1/)?(?:info|otel|runs)\b"
    r"|(?:\w+\.)?cloud\.langfuse\.com/api/public/(?:ingestion|otel)\b"
    r"|raw\.githubusercontent\.com/(?:BerriAI/litellm|pydantic/genai-prices)/"
    r"|registry\.npmjs\.org/(?:@(?:openai|google|anthropic-ai)(?:/|%2[fF])"
    r"(?:codex|gemini-cli|claude-code)|@?opencode-ai)"
    r"|api\.github\.com/repos/(?:openai/(?:codex|plugins)|sst/opencode)\b"
    r"|github\.com/openai/plugins\b"
    r")"
)
_GOOGLE_SIGN_IN = "https://oauth2.googleapis.com/token"


def is_ignored(request: Request) -> bool:
    return request.url == _GOOGLE_SIGN_IN or bool(_IGNORED_URL.match(request.url))


def placeholder_sign_in(request: Request, token: str) -> Response | None:
    """Google's SDKs trade their credentials for a token before they send anything."""
    if request.url != _GOOGLE_SIGN_IN:
        return None
    granted = {"access_token": token, "expires_in": 3599, "token_type": "Bearer"}
    return Response(200, [("content-type", "application/json")], dumps(granted))
