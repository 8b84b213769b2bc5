"""Reading index pages and files through unearth, with pip's settings and hpcbuild's errors."""

from __future__ import annotations

import contextlib
import datetime
import importlib
import re
import shutil
import ssl
import urllib.parse
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from unearth import Link, collector
from unearth.auth import MultiDomainBasicAuth
from unearth.fetchers import PyPIClient

from orchestrator.errors import InputError
from orchestrator.sources import network as net
from orchestrator.sources.archives import MAX_BYTES
from orchestrator.text import without_credentials

# unearth is built on httpx up to 0.18, and on httpx2 after that.
_httpx = importlib.import_module(PyPIClient.__mro__[1].__module__.partition(".")[0])


class _NotFoundError(Exception):
    pass


class IndexClient:
    def __init__(self, settings: Mapping[str, str], variables: Mapping[str, str], indexes: list[str]) -> None:
        """`settings` are pip's. The login in one of `indexes` serves for every URL on its server."""
        self._settings = settings
        self._variables = variables
        self._indexes = [_with_password(url) for url in indexes]

    def links(self, location: str) -> list[Link]:
        """Return the links on a page, or the files in a folder. One that does not exist has none."""
        if "://" not in location or location.startswith("file:"):
            return _local_links(Path(urllib.parse.unquote(location.removeprefix("file://"))).absolute())
        try:
            with self._session(location) as session:
                page = collector.fetch_page(session, Link(_with_password(location)))
                return [link for link in _parse(page) if link.url.startswith("http")]
        except (_NotFoundError, collector.LinkCollectError):
            return []

    def download(self, url: str, target: Path, last_bytes: int | None = None) -> None:
        """With `last_bytes`, a server may send only that much of the file's end."""
        try:
            if url.startswith("file:"):
                shutil.copyfile(Link(url).file_path, target)
            else:
                self._stream(url, target, last_bytes)
        except (_NotFoundError, FileNotFoundError):
            raise InputError(
                f"there is no {without_credentials(url)}", fix="Check the URL.", cause="source-not-found"
            ) from None

    def _stream(self, url: str, target: Path, last_bytes: int | None) -> None:
        # The bytes as they are stored: some servers label a .tar.gz as a compressed .tar.
        headers = {"Accept-Encoding": "identity"}
        if last_bytes:
            headers["Range"] = f"bytes=-{last_bytes}"
        with (
            open(target, "wb") as file,
            self._session(url) as session,
            session.get_stream(_with_password(url), headers=headers) as response,
        ):
            for block in response.iter_raw():
                file.write(block)
                if file.tell() > MAX_BYTES:
                    raise ValueError(f"it is larger than {MAX_BYTES >> 30} GiB")

    @contextlib.contextmanager
    def _session(self, url: str) -> Iterator[Any]:
        """Yield a client for `url`, and turn its failures into hpcbuild's errors."""

        def check_status(response: Any) -> None:
            said = f"HTTP {response.status_code} {response.reason_phrase}"
            if response.status_code == 404:
                raise _NotFoundError
            if response.status_code == 401:
                raise ValueError(said)
            if response.status_code >= 400:
                raise net.unreachable(url, said)

        try:
            proxy = self._proxy(url)
            with PyPIClient(
                auth=MultiDomainBasicAuth(prompting=False, index_urls=self._indexes),
                proxy=proxy,
                # unearth would reach a trusted host without the proxy.
                trusted_hosts=[] if proxy else self._settings.get("trusted-host", "").split(),
                verify=self._certificates(),
                trust_env=False,
                follow_redirects=True,
                timeout=30,
                event_hooks={"response": [check_status]},
            ) as session:
                yield session
        except (ValueError, _httpx.InvalidURL, _httpx.UnsupportedProtocol) as error:
            fix = "Check the URL, and the login in it or in ~/.netrc."
            raise InputError(without_credentials(f"cannot read {url}: {error}"), fix=fix) from None
        except _httpx.HTTPError as error:
            raise net.unreachable(url, str(error) or type(error).__name__) from None

    def _certificates(self) -> ssl.SSLContext:
        """Trust the system's certificates, pip's and a centre's bundle."""
        context = ssl.create_default_context()
        named = {
            "pip's `cert` setting": self._settings.get("cert"),
            "REQUESTS_CA_BUNDLE and CURL_CA_BUNDLE": net.certificate_bundle(self._variables),
        }
        for setting, place in named.items():
            try:
                if place and Path(place).is_dir():
                    context.load_verify_locations(capath=place)
                elif place:
                    context.load_verify_locations(cafile=place)
            except OSError as error:
                raise InputError(
                    f"cannot read the certificates in {place}: {error.strerror}", fix=f"Check {setting}."
                ) from None
        return context

    def _proxy(self, url: str) -> str | None:
        parts = urllib.parse.urlsplit(url)
        for entry in self._variable("no_proxy").split(","):
            exempt = entry.strip().lstrip(".")
            if exempt == "*" or (exempt and f".{parts.hostname}".endswith(f".{exempt}")):
                return None
        proxy = self._variable(f"{parts.scheme}_proxy") or self._settings.get("proxy")
        if proxy and "://" not in proxy:
            return f"http://{proxy}"
        return proxy or None

    def _variable(self, name: str) -> str:
        return self._variables.get(name) or self._variables.get(name.upper(), "")


def _with_password(url: str) -> str:
    """Give `token@host` an empty password, as pip does. unearth would send no login at all."""
    return re.sub(r"^(https?://[^/:@]+)@(?![^/]*@)", r"\1:@", url)


def _local_links(folder: Path) -> list[Link]:
    page = folder / "index.html"
    if page.is_file():
        return _parse(collector.IndexPage(Link.from_path(page), page.read_bytes(), None, "text/html"))
    return [Link.from_path(path) for path in folder.glob("*")]


def _parse(page: collector.IndexPage) -> list[Link]:
    if "json" in page.content_type:
        return list(collector.parse_json_response(page))
    # unearth's parse_html_page ends at a malformed link, and overlooks a data-yanked that has no value.
    parser = collector.IndexHTMLParser()
    parser.feed(page.content.decode(errors="replace"))
    links = []
    for anchor in parser.anchors:
        try:
            url = urllib.parse.urljoin(parser.base_url or page.link.url, anchor.get("href") or "")
        except ValueError:
            continue
        yank_reason = "" if "data-yanked" in anchor else None
        link = Link(url, yank_reason=yank_reason, requires_python=anchor.get("data-requires-python"))
        with contextlib.suppress(ValueError):
            link.upload_time = datetime.datetime.fromisoformat((anchor.get("data-upload-time") or "")[:10])
        links.append(link)
    return links
