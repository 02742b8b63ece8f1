"""How each vendor's SDKs find their provider and their key."""

from dataclasses import dataclass
from fnmatch import fnmatchcase


@dataclass(frozen=True, slots=True)
class Vendor:
    base_url: str
    # The first that is set counts.
    base_url_variables: tuple[str, ...]
    # The first is the one that every client reads.
    key_variables: tuple[str, ...]
    # Whether the SDK puts the API version after the base URL itself.
    adds_version: bool


VENDORS = {
    "openai": Vendor(
        "https://api.openai.com/v1",
        ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
        ("OPENAI_API_KEY", "CODEX_API_KEY"),
        adds_version=False,
    ),
    "anthropic": Vendor(
        "https://api.anthropic.com",
        ("ANTHROPIC_BASE_URL",),
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        adds_version=True,
    ),
    "gemini": Vendor(
        "https://generativelanguage.googleapis.com",
        ("GOOGLE_GEMINI_BASE_URL",),
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        adds_version=True,
    ),
}

# Other model providers. Keys of services that an agent's tools use are not retape's to replace.
_OTHER_PROVIDERS = (
    "AZURE AZURE_OPENAI CEREBRAS CO COHERE DASHSCOPE DEEPINFRA DEEPSEEK FIREWORKS "
    "GOOGLE_GENERATIVE_AI GROQ LITELLM MISTRAL MOONSHOT NEBIUS NVIDIA OLLAMA OPENROUTER "
    "PERPLEXITY SAMBANOVA TOGETHER XAI ZAI"
)
PROVIDER_KEY_VARIABLES = (
    *(variable for vendor in VENDORS.values() for variable in vendor.key_variables),
    *(f"{provider}_API_KEY" for provider in _OTHER_PROVIDERS.split()),
    "AWS_BEARER_TOKEN_BEDROCK",
    "AZURE_OPENAI_AD_TOKEN",
    "OPENAI_ADMIN_KEY",
)

# The hosts that `--https` intercepts unasked. None of them is where users sign in.
PROVIDER_HOSTS = (
    *(vendor.base_url.split("/")[2] for vendor in VENDORS.values()),
    "*.openai.azure.com",
    "aiplatform.googleapis.com",
    "*-aiplatform.googleapis.com",
    "bedrock-runtime.*.amazonaws.com",
    "bedrock-mantle.*.api.aws",
    "api.cerebras.ai",
    "api.deepseek.com",
    "api.fireworks.ai",
    "api.groq.com",
    "api.mistral.ai",
    "api.moonshot.ai",
    "api.sambanova.ai",
    "api.together.xyz",
    "api.x.ai",
    "api.z.ai",
    "openrouter.ai",
    "router.huggingface.co",
)


def host_matches(pattern: str, host: str) -> bool:
    """A `*` stays within one label, as in a certificate."""
    return pattern.count(".") == host.count(".") and fnmatchcase(host, pattern)


def is_provider_host(host: str) -> bool:
    return any(host_matches(pattern, host) for pattern in PROVIDER_HOSTS)
