"""Lists and reads the objects of one S3 bucket."""

import asyncio
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import quote, unquote_plus, urlencode
from xml.etree import ElementTree

from helmrunner.sources import errors, urls
from helmrunner.sources.bucket.client import Listed, is_found
from helmrunner.sources.http import Access, Http, StatusError

_MAX_PAGE_BYTES = 16 * 2**20
_ENDPOINT = re.compile(r"([\w.-]+|\[[0-9a-f:.]+\])(:\d+)?", re.ASCII)
_NAME = re.compile(r"\w[\w.:-]*", re.ASCII)
_AMAZON = re.compile(
    r"s3(?:-fips)?(?:\.dualstack)?(?:[.-]([a-z]+(?:-[a-z]+)+-\d+))?\.amazonaws\.com(?:\.cn)?"
)
_GLOBAL_AMAZON = "s3.amazonaws.com"
_GOOGLE = "storage.googleapis.com"


@dataclass(frozen=True)
class Address:
    scheme: str
    host: str
    bucket: str
    region: str

    @classmethod
    def of(cls, endpoint: str, bucket: str, *, region: str = "", insecure: bool) -> "Address":
        scheme, port = ("http", ":80") if insecure else ("https", ":443")
        host = endpoint.lower().removesuffix("/").removesuffix(port)
        if not _ENDPOINT.fullmatch(host):
            problem = "must be a host, or host:port, and no more"
            raise errors.invalid_url(f"spec.endpoint '{urls.redact(endpoint)}' {problem}")
        if not _NAME.fullmatch(bucket):
            message = f"spec.bucketName '{bucket[:100]}' is not the name of a bucket"
            raise errors.invalid_url(message)
        if region and not _NAME.fullmatch(region):
            raise errors.invalid_url(f"spec.region '{region[:100]}' is not the name of a region")
        amazon = _AMAZON.fullmatch(host)
        return cls(scheme, host, bucket, region or (amazon and amazon[1]) or "")

    def locate(self, key: str = "") -> tuple[str, str]:
        """The host and the path. Flux puts the bucket in the host for the same three services."""
        host = self.host
        if host == _GLOBAL_AMAZON and self.region:
            host = f"s3.{self.region}.amazonaws.com"
        known = _AMAZON.fullmatch(host) or host == _GOOGLE or host.endswith(".aliyuncs.com")
        # A name with a dot stays in the path, as the wildcard certificate would not match it.
        if known and re.fullmatch(r"[a-z0-9-]+", self.bucket):
            return f"{self.bucket}.{host}", f"/{quote(key)}"
        return host, f"/{quote(self.bucket)}/{quote(key)}"


@dataclass(frozen=True)
class BucketClient:
    http: Http
    address: Address
    access: Access
    keys: tuple[str, str] | None = field(repr=False)
    timeout: float
    session_token: str | None = field(default=None, repr=False)

    async def with_region(self) -> "BucketClient":
        """Asks the service for the bucket's region, unless that is known."""
        if self.address.region or not (self.keys or self.address.host == _GLOBAL_AMAZON):
            return self
        found = ""
        # The right to ask is optional. Without it, the refusal of a listing names the region.
        for query in {"location": ""}, {"list-type": "2", "max-keys": "1"}:
            try:
                answer = await self._document(query)
            except StatusError as error:
                if error.status == 404:
                    raise
                if found := _region_in(error):
                    break
            except errors.SourceError:
                break  # The next request shows what is wrong.
            else:
                found = (answer.text or "").strip()
                break
        region = {"EU": "eu-west-1"}.get(found, found) if _NAME.fullmatch(found) else ""
        return replace(self, address=replace(self.address, region=region))

    async def pages(self, prefix: str) -> AsyncIterator[list[Listed]]:
        query = {"list-type": "2", "encoding-type": "url", "prefix": prefix}
        while True:
            page = await self._document(query)
            if page.tag.rpartition("}")[2] != "ListBucketResult":
                raise _not_s3()
            yield await asyncio.to_thread(_objects, page)
            if page.findtext("{*}IsTruncated") != "true":
                return
            token = page.findtext("{*}NextContinuationToken")
            if not token or token == query.get("continuation-token"):
                raise errors.failed("the listing is cut off, with no next page")
            query["continuation-token"] = token

    async def download(self, key: str, destination: Path, *, max_bytes: int) -> bool:
        """Returns False if there is no such object."""
        url = await asyncio.to_thread(self._url, key, {})
        download = self.http.download(
            url, destination, max_bytes=max_bytes, timeout=self.timeout, access=self.access
        )
        return await is_found(download)

    def hint(self, status: int) -> str:
        if status == 400 and self.keys and not self.address.region:
            return (
                "; its region is unknown, so check the keys and spec.insecure, or set spec.region"
            )
        if status in (301, 400):
            return "; check spec.region, spec.endpoint and spec.insecure"
        if status == 403 and self.keys:
            return "; check the keys and their rights"
        return "; it may need spec.secretRef" if status == 403 else ""

    async def _document(self, query: dict[str, str]) -> ElementTree.Element:
        url = await asyncio.to_thread(self._url, "", query)
        found = await self.http.read(
            url, max_bytes=_MAX_PAGE_BYTES, timeout=self.timeout, access=self.access
        )
        try:
            return await asyncio.to_thread(ElementTree.fromstring, found.body)
        except (ElementTree.ParseError, LookupError, ValueError):
            raise _not_s3() from None

    def _url(self, key: str, query: dict[str, str]) -> str:
        host, path = self.address.locate(key)
        if query:
            path += "?" + urlencode(query, quote_via=quote)
        if self.keys:
            keys = (*self.keys, self.session_token)
            path = _sign(host, path, keys, self.address.region or "us-east-1")
        return f"{self.address.scheme}://{host}{path}"


def _sign(host: str, path: str, keys: tuple[str, str, str | None], region: str) -> str:
    """Signs the request in its query, which neither redirects nor error messages repeat."""
    from awscrt import auth, http  # It is large, and only private buckets need it.

    config = auth.AwsSigningConfig(
        signature_type=auth.AwsSignatureType.HTTP_REQUEST_QUERY_PARAMS,
        credentials_provider=auth.AwsCredentialsProvider.new_static(*keys),
        region=region,
        service="s3",
        use_double_uri_encode=False,
        should_normalize_uri_path=False,
        signed_body_value=auth.AwsSignedBodyValue.UNSIGNED_PAYLOAD,
        expiration_in_seconds=900,
    )
    request = http.HttpRequest("GET", path, http.HttpHeaders([("host", host)]))
    return str(auth.aws_sign_request(request, config).result().path)


def _objects(page: ElementTree.Element) -> list[Listed]:
    decode = unquote_plus if page.findtext("{*}EncodingType") == "url" else str
    found = []
    for entry in page.iterfind("{*}Contents"):
        key, etag, size = (entry.findtext(f"{{*}}{tag}", "") for tag in ("Key", "ETag", "Size"))
        if not key or not re.fullmatch(r"\d{1,20}", size):
            raise _not_s3()
        found.append(Listed(decode(key), etag.strip('"'), int(size)))
    return found


def _region_in(error: StatusError) -> str:
    if error.answer is None:
        return ""
    named = re.search(rb"<Region>([\w-]+)</Region>", error.answer.body)
    return named[1].decode() if named else error.answer.headers.get("x-amz-bucket-region", "")


def _not_s3() -> errors.SourceError:
    return errors.failed("the endpoint's answer is not an S3 listing")
