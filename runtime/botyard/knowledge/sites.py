"""Lists a site's pages from its sitemap or llms.txt, and fetches those that have changed.

No request leaves the site that the operator named. That site may be a private one.
"""

import asyncio
import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urldefrag, urljoin, urlsplit

from botyard.documents import Unreadable
from botyard.documents.reading import MEMORY_BYTES
from botyard.errors import describe
from botyard.processes import ChildFunction, TooCostly
from botyard.proxies import proxy_for

MOST_PAGES = 10_000
MOST_SITEMAPS = 100
MOST_BYTES = 20_000_000
SECONDS = 30
"""The time for one page or sitemap, with its redirects."""
LISTING_SECONDS = 300
_REDIRECTS = 5
_HEADERS = {"User-Agent": "Mozilla/5.0 (compatible; Botyard)"}
_listing = ChildFunction(
    f"{__name__}:_own_entries", quick=2, most=SECONDS, memory=MEMORY_BYTES, raises=Unreadable
)


@dataclass(frozen=True, slots=True)
class Page:
    url: str
    modified: str = ""
    """When the sitemap says that it last changed, in the sitemap's own spelling."""


@dataclass(frozen=True, slots=True)
class Fetched:
    data: bytes
    media_type: str
    """The `Content-Type`, with its character set."""
    validator: str
    """What to give `fetch_page` the next time."""


@dataclass(frozen=True, slots=True)
class _Response:
    url: str
    headers: Mapping[str, str]
    body: bytes | None
    """None when the server says that nothing has changed."""


async def list_pages(url: str) -> list[Page]:
    """Returns all of the site's own pages, or raises `Unreadable`: a part is never given."""
    if urlsplit(url).path.endswith("llms-full.txt"):  # It is the text itself.
        return [Page(url)]
    try:
        async with asyncio.timeout(LISTING_SECONDS):
            return await _pages(url)
    except TimeoutError:
        raise Unreadable("listing its pages takes too long") from None
    except TooCostly:
        raise Unreadable("listing its pages takes too long, or too much memory") from None


async def fetch_page(url: str, validator: str = "") -> Fetched | None:
    """Returns None if the page is as it was when it gave `validator`. Raises `Unreadable`."""
    tag, modified, digest = json.loads(validator) if validator else ("", "", "")
    conditions = {"If-None-Match": tag} if tag else {"If-Modified-Since": modified}
    response = await _get(url, conditions if tag or modified else {})
    if response.body is None:
        return None
    new = (await asyncio.to_thread(hashlib.sha256, response.body)).hexdigest()[:32]
    if new == digest:
        return None
    header = response.headers.get
    validator = json.dumps([header("ETag", ""), header("Last-Modified", ""), new])
    return Fetched(response.body, header("Content-Type", ""), validator)


def is_on_site(url: str, site: str) -> bool:
    """Returns whether two addresses have one host and port, with or without `www.` or TLS."""
    try:
        one, other = _site(url), _site(site)
    except ValueError:
        return False
    return bool(one) and one == other


def _site(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc:
        return ""
    port = parts.port if parts.port not in (None, 80, 443) else ""
    return f"{parts.hostname.removeprefix('www.')}:{port}"


async def _pages(site: str) -> list[Page]:
    sitemaps, elsewhere = [site], ""
    pages: dict[str, Page] = {}
    for sitemap in sitemaps:  # An index adds to the list.
        try:
            response = await _get(sitemap, {})
            is_index, entries, other = await _listing(response.body or b"", response.url, site)
        except Unreadable as why:
            raise Unreadable(f"{sitemap}: {why}" if sitemap != site else str(why)) from None
        elsewhere = other or elsewhere
        for address, modified in entries.items():
            if not is_index:
                pages.setdefault(address, Page(address, modified))
            elif address not in sitemaps:
                sitemaps.append(address)
            if len(pages) > MOST_PAGES or len(sitemaps) > MOST_SITEMAPS:
                most = f"{MOST_SITEMAPS} sitemaps" if is_index else f"{MOST_PAGES:,} pages"
                raise Unreadable(f"it lists more than {most}; name the sitemap of a part")
    if not pages:
        what = f"only pages of other sites, such as {elsewhere[:200]}" if elsewhere else "no pages"
        raise Unreadable(f"it lists {what}")
    return list(pages.values())


def _own_entries(data: bytes, url: str, site: str) -> tuple[bool, dict[str, str], str]:
    """Returns whether a listing is an index, the site's entries in it, and another site's address.

    It runs in a child process, and stops once it has more entries than any site may have.
    """
    from botyard.knowledge.formats.listings import read_listing

    is_index, entries = read_listing(data, url)
    own: dict[str, str] = {}
    elsewhere = ""
    for address, modified in entries:
        if not is_on_site(address, site):
            elsewhere = address
            continue
        own.setdefault(address, modified)
        if len(own) > MOST_PAGES:
            break
    return is_index, own, elsewhere


async def _get(url: str, conditions: Mapping[str, str]) -> _Response:
    import aiohttp

    if not is_on_site(url, url):
        raise Unreadable("it is not a well-formed http or https address without a password")
    site, headers = url, {**_HEADERS, **conditions}
    try:
        async with asyncio.timeout(SECONDS), aiohttp.ClientSession(headers=headers) as http:
            for _ in range(_REDIRECTS + 1):
                async with http.get(url, allow_redirects=False, proxy=proxy_for(url)) as response:
                    if response.status == 304 and conditions:
                        return _Response(url, response.headers, None)
                    if 300 <= response.status < 400 and "Location" in response.headers:
                        url = urldefrag(urljoin(url, response.headers["Location"])).url
                        if not is_on_site(url, site):
                            raise Unreadable(f"it redirects to another site: {url[:200]}")
                        continue
                    if response.status != 200:
                        raise Unreadable(f"the server answered {response.status}")
                    body = bytearray()
                    async for chunk in response.content.iter_chunked(65_536):
                        body += chunk
                        if len(body) > MOST_BYTES:
                            raise Unreadable(f"it is over the limit of {MOST_BYTES // 10**6} MB")
                    return _Response(url, response.headers, bytes(body))
    except TimeoutError:
        raise Unreadable(f"the server takes more than {SECONDS} s") from None
    except (aiohttp.ClientError, ValueError) as error:
        raise Unreadable(f"it could not be fetched: {describe(error)}") from None
    raise Unreadable(f"it redirects more than {_REDIRECTS} times")
