"""How each vendor's SDKs find their provider and their key."""

import re
from fnmatch import fnmatchcase
from typing import NamedTuple
from urllib.parse import urlsplit

# An API version, as a segment of a path.
VERSION = r"/v\d\w*(?=/|$)"


class Vendor(NamedTuple):
    """A model provider, as its SDKs know it."""

    base_url: str
    # The first that is set counts.
    base_url_variables: tuple[str, ...]
    # The first is the one that every client reads.
    key_variables: tuple[str, ...]
    # Whether the SDK puts the whole path, with any API version, after the base URL itself.
    adds_version: bool
    # The API version, and a pattern for a base path that holds one already.
    version: str
    versioned: str
    # Patterns for its other hosts, such as one for each region.
    other_hosts: tuple[str, ...] = ()
    # The key variables whose value is sent in some other way than the API key is.
    token_variables: tuple[str, ...] = ()
    # Variables that some clients read before those, which are set only if the user has.
    overriding_variables: tuple[str, ...] = ()
    # Whether its base URL serves the common protocol too, which is then the default there.
    prefers_common: bool = False

    @property
    def api_key_variables(self) -> tuple[str, ...]:
        return tuple(name for name in self.key_variables if name not in self.token_variables)

    def serves(self, url: str) -> bool:
        """Whether the URL has the scheme, host and port of one of its own."""
        ours, theirs = urlsplit(self.base_url), urlsplit(url.lower())
        hosts = (ours.netloc, *self.other_hosts)
        return theirs.scheme == ours.scheme and any(host_matches(h, theirs.netloc) for h in hosts)

    def api_url(self, base_url: str, path: str) -> str:
        """Where its SDK sends `path`, such as "/models", when it is given this base URL."""
        base = urlsplit(base_url)
        root = base.path.rstrip("/")
        if not re.search(self.versioned, root):
            root = root.removesuffix("/v1") + self.version
        path, _, query = path.partition("?")
        query = "&".join(filter(None, (base.query, query)))
        return base._replace(path=root + path, query=query).geturl()


OPENAI = Vendor(
    base_url="https://api.openai.com/v1",
    base_url_variables=("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    key_variables=("OPENAI_API_KEY", "CODEX_API_KEY"),
    adds_version=False,
    version="/v1",
    versioned=rf"{VERSION}|/deployments/",
)
ANTHROPIC = Vendor(
    base_url="https://api.anthropic.com",
    base_url_variables=("ANTHROPIC_BASE_URL",),
    key_variables=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    token_variables=("ANTHROPIC_AUTH_TOKEN",),
    overriding_variables=("ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"),
    adds_version=True,
    version="/v1",
    versioned="/v1$",
)
GEMINI = Vendor(
    base_url="https://generativelanguage.googleapis.com",
    base_url_variables=("GOOGLE_GEMINI_BASE_URL",),
    key_variables=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    adds_version=True,
    version="/v1",
    versioned=f"{VERSION}$",
)
BEDROCK = Vendor(
    base_url="https://bedrock-runtime.us-east-1.amazonaws.com",
    base_url_variables=("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "ANTHROPIC_BEDROCK_BASE_URL"),
    key_variables=("AWS_BEARER_TOKEN_BEDROCK",),
    adds_version=True,
    version="",
    versioned="^$",
    other_hosts=("bedrock-runtime.*.amazonaws.com", "bedrock-runtime-fips.*.amazonaws.com"),
)
OLLAMA = Vendor(
    base_url="http://127.0.0.1:11434",
    base_url_variables=("OLLAMA_HOST",),
    key_variables=(),
    adds_version=True,
    version="/api",
    versioned="/api$",
    other_hosts=("localhost:11434",),
    prefers_common=True,
)
# Each of these has a route of its name, and has its variables set for a wrapped command.
VENDORS = {"openai": OPENAI, "anthropic": ANTHROPIC, "gemini": GEMINI}
# These get their variables only in a run that is known to be for them. A SigV4 signature covers
# the host, so AWS refuses one that was made for the proxy, and `ollama serve` binds OLLAMA_HOST.
OPT_IN_VENDORS = {"bedrock": BEDROCK, "ollama": OLLAMA}

# Each host of a model provider, and the variable without which its SDK refuses to start.
PROVIDER_HOSTS = {
    **{vendor.base_url.split("/")[2]: vendor.key_variables[0] for vendor in VENDORS.values()},
    "*.openai.azure.com": "AZURE_OPENAI_API_KEY",
    "aiplatform.googleapis.com": "",
    "*-aiplatform.googleapis.com": "",
    "bedrock-runtime.*.amazonaws.com": "",
    "bedrock-mantle.*.api.aws": "",
    "ai-gateway.vercel.sh": "AI_GATEWAY_API_KEY",
    "api.cerebras.ai": "CEREBRAS_API_KEY",
    "api.cohere.com": "CO_API_KEY",
    "api.deepseek.com": "DEEPSEEK_API_KEY",
    "api.fireworks.ai": "FIREWORKS_API_KEY",
    "api.groq.com": "GROQ_API_KEY",
    "api.mistral.ai": "MISTRAL_API_KEY",
    "api.moonshot.ai": "MOONSHOT_API_KEY",
    "api.sambanova.ai": "SAMBANOVA_API_KEY",
    "api.together.xyz": "TOGETHER_API_KEY",
    "api.x.ai": "XAI_API_KEY",
    "api.z.ai": "ZAI_API_KEY",
    "openrouter.ai": "OPENROUTER_API_KEY",
    "router.huggingface.co": "HF_TOKEN",
}
_AZURE_HOSTS = ("*.openai.azure.com", "*.cognitiveservices.azure.com", "*.services.ai.azure.com")

# How model providers and gateways begin the names of their keys. Keys of the services that an
# agent's tools use are not retape's to replace.
_PROVIDERS = (
    "AI21 AIML AIMLAPI AI_GATEWAY ALEPH_?ALPHA AMAZON_NOVA ANTHROPIC ANYSCALE ARK AZURE_AI "
    "AZURE_INFERENCE AZURE_OPENAI BASETEN BEDROCK BIGMODEL CEREBRAS CHUTES CLARIFAI CLAUDE "
    "CLF_AI_GATEWAY CODESTRAL CODEX COHERE COMETAPI DASHSCOPE DEEPINFRA DEEPSEEK FEATHERLESS "
    "FIREWORKS FIREWORKSAI FOUNDRY FRIENDLI FRIENDLIAI GEMINI GIGACHAT GOOGLE_GENERATIVE_AI "
    "GRADIENT_AI GROQ HELICONE HOSTED_VLLM HUGGINGFACE HYPERBOLIC INCEPTION JINA LITELLM LLAMA "
    "LLAMAFILE LM_STUDIO MINIMAX MISTRAL MODELSCOPE MOONSHOT NEBIUS NLP_CLOUD NOVITA NSCALE "
    "NVIDIA OLLAMA OPENAI OPENCODE OPENROUTER PALM PERPLEXITY PERPLEXITYAI POE PORTKEY PREDIBASE "
    "PYDANTIC_AI_GATEWAY QWEN QWENCLOUD REPLICATE REQUESTY SAMBANOVA TOGETHER TOGETHERAI "
    "VERCEL_AI_GATEWAY VLLM VOLCENGINE VOYAGE WATSONX XAI XINFERENCE ZAI ZHIPUAI"
)
_PROVIDER_KEY = re.compile(
    rf"(?:{'|'.join(_PROVIDERS.split())})_(?:\w+_)?(?:\w*KEY|TOKEN)"
    r"|(?:AZURE|CO|GOOGLE|LAMBDA|OR|WX)_API_KEY|AZURE_AD_TOKEN|AWS_BEARER_TOKEN_BEDROCK"
)


def is_provider_key(variable: str) -> bool:
    return bool(_PROVIDER_KEY.fullmatch(variable))


def host_matches(pattern: str, host: str) -> bool:
    """A `*` stays within one label, as in a certificate."""
    return pattern.count(".") == host.count(".") and fnmatchcase(host, pattern)


def is_provider_host(host: str) -> bool:
    return any(host_matches(pattern, host) for pattern in PROVIDER_HOSTS)


def is_azure_host(host: str) -> bool:
    return any(host_matches(pattern, host) for pattern in _AZURE_HOSTS)


def vendor_at(url: str) -> Vendor | None:
    known = (VENDORS | OPT_IN_VENDORS).values()
    return next((vendor for vendor in known if vendor.serves(url)), None)
