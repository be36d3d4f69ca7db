"""`web_fetch`: a public page as readable text."""

import asyncio
import ipaddress
import socket
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from botyard.bots.bot import Bot
from botyard.errors import describe
from botyard.tools.builtin.schema import TEXT, takes
from botyard.tools.tool import CallContext, Result, Tool

if TYPE_CHECKING:
    from aiohttp import ClientResponse

MOST_BYTES = 3_000_000
SECONDS = 20
_REDIRECTS = 5
_HEADERS = {"User-Agent": "Mozilla/5.0 (compatible; Botyard)"}
_UNICAST = ipaddress.ip_network("2000::/3")
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_PROTOCOL_USE = ipaddress.ip_network("192.0.0.0/24")


class _Refused(Exception):
    """The text completes "Not fetched: "."""


def tools(bot: Bot) -> Iterator[Tool]:
    yield Tool(
        "web_fetch",
        "Fetch a public web page by its URL or link, and read it as text.",
        takes("url", url=TEXT),
        "web",
        _fetch,
        read_only=True,
        untrusted=True,
        url_argument="url",
    )


def is_public(address: str) -> bool:
    """An IPv6 address that stands for an IPv4 one is judged as that one."""
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv4Address):
        return ip.is_global and not ip.is_multicast and ip not in _PROTOCOL_USE
    translated = ipaddress.IPv4Address(ip.packed[-4:]) if ip in _NAT64 else None
    if inner := ip.ipv4_mapped or ip.sixtofour or translated:
        return is_public(str(inner))
    return ip.is_global and ip in _UNICAST and not ip.teredo


async def _fetch(args: dict[str, Any], context: CallContext) -> Result:
    url = args["url"].strip()
    try:
        async with asyncio.timeout(SECONDS):
            response, body = await _download(url if "://" in url else f"https://{url}")
            text = await asyncio.to_thread(_readable, response, body)
    except TimeoutError:
        return Result(f"Not fetched: it took more than {SECONDS} seconds.", error=True)
    except _Refused as why:
        return Result(f"Not fetched: {why}.", error=True)
    return Result(text.strip() or "The page has no readable text. It may need JavaScript.")


async def _download(url: str) -> "tuple[ClientResponse, bytes]":
    import aiohttp

    refused = []

    def open_socket(target: aiohttp.AddrInfoType) -> socket.socket:
        """Every connection begins here, with the very address that it will be made to."""
        family, kind, protocol, _, address = target
        if not is_public(str(address[0])):
            refused.append(address)
            raise PermissionError
        return socket.socket(family, kind, protocol)

    connector = aiohttp.TCPConnector(
        resolver=aiohttp.ThreadedResolver(), socket_factory=open_socket
    )
    try:
        async with (
            aiohttp.ClientSession(connector=connector, headers=_HEADERS) as http,
            http.get(url, max_redirects=_REDIRECTS + 1) as response,
        ):
            if response.status >= 400:
                raise _Refused(f"the server answered {response.status}")
            if not response.content_type.startswith("text/") and not (
                response.content_type.endswith(("json", "xml"))
            ):
                raise _Refused(f"it is {response.content_type}, not text")
            body = bytearray()
            async for chunk in response.content.iter_chunked(65_536):
                body += chunk
                if len(body) > MOST_BYTES:
                    raise _Refused(f"it is over the limit of {MOST_BYTES} bytes")
            return response, bytes(body)
    except aiohttp.TooManyRedirects:
        raise _Refused(f"it redirects more than {_REDIRECTS} times") from None
    except (aiohttp.NonHttpUrlClientError, ValueError):
        raise _Refused("only well-formed http and https addresses can be fetched") from None
    except aiohttp.ClientError as error:
        raise _Refused("the address is not public" if refused else describe(error)) from None


def _readable(response: "ClientResponse", body: bytes) -> str:
    try:
        text = body.decode(response.charset or "utf-8", errors="replace")
    except LookupError:
        raise _Refused("its character set is unknown") from None
    if "html" not in response.content_type:
        return text
    import trafilatura

    page, url = text if response.charset else body, str(response.url)
    return trafilatura.extract(page, url=url, output_format="markdown", include_links=True) or ""
