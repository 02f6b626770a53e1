"""A job's options, as given by flags or a job file and stored in SQL."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from everypage.model.extract import ExtractRule
from everypage.model.url import DEFAULT_DROP_PARAMS

DEFAULT_JOB = "default"
DEFAULT_GROUP = "default"
DEFAULT_USER_AGENT = "everypage/0.1"
MAX_PRIORITY = 1000


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class PriorityRule(Options):
    match: str
    value: int = Field(ge=-MAX_PRIORITY, le=MAX_PRIORITY)


class HostRule(Options):
    """Overrides for one host (`shop.example`, `shop.example:8080`) or `*.shop.example`."""

    delay: float | None = Field(None, ge=0)
    host_concurrency: int | None = Field(None, ge=1)
    group: str | None = None
    headers: dict[str, str] = Field({}, repr=False)
    cookies: dict[str, str] = Field({}, repr=False)
    auth: str | None = Field(None, repr=False)


class Job(Options):
    """Seeds are not here: there may be millions, so they stream into the store."""

    name: str

    # What to follow
    scope: Literal["host", "domain", "prefix", "any"] = "host"
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    max_depth: int | None = Field(None, ge=0)
    max_pages: int | None = Field(None, ge=1)
    max_links: int = Field(100_000, ge=1)
    max_url_length: int = Field(8192, ge=64, le=32_000)
    sitemaps: bool = False
    priority: tuple[PriorityRule, ...] = ()
    drop_params: tuple[str, ...] = DEFAULT_DROP_PARAMS
    trap_budget: int = Field(100, ge=1)
    allow_traps: tuple[str, ...] = ()
    dedupe: Literal["set", "bloom"] = "set"

    # How fast
    delay: float = Field(1, ge=0)
    host_concurrency: int = Field(1, ge=1)
    hosts: dict[str, HostRule] = {}
    polite_by: Literal["host", "domain"] = "host"
    rate: float | None = Field(None, gt=0)
    job_priority: int = Field(1, ge=1, le=100)
    group: str = DEFAULT_GROUP
    max_crawl_delay: float = Field(300, ge=0)

    # Requests
    retries: int = Field(3, ge=0)
    host_patience: float = Field(600, ge=0)
    timeout: float = Field(30, gt=0)
    max_body_bytes: int = Field(10 * 2**20, ge=1)
    max_sitemap_bytes: int = Field(50 * 2**20, ge=1)
    max_redirects: int = Field(20, ge=0)
    content_types: tuple[str, ...] = ()
    user_agent: str = DEFAULT_USER_AGENT
    headers: dict[str, str] = Field({}, repr=False)
    cookies: dict[str, str] = Field({}, repr=False)
    auth: str | None = Field(None, repr=False)
    ca_bundle: str | None = Field(None, repr=False)  # PEM text, as workers have no job files
    allow_private: tuple[str, ...] = ()
    must_contain: tuple[str, ...] = ()
    must_not_contain: tuple[str, ...] = ()

    # Proxies
    proxy_pool: str | None = None
    proxy_fallback: str | None = Field(None, repr=False)  # "direct", or a proxy's URL

    # What to keep
    body: bool = True
    fields: dict[str, str] = {}
    extract: tuple[ExtractRule, ...] = ()
    article: bool = False
    markdown: bool = False
    hook: str | None = None
    timezone: str | None = None

    # Keeping it fresh
    every: str | None = None
    keep: str | None = None
    webhook: str | None = Field(None, repr=False)
