"""Gives a Bucket its service's client, with the credentials of its Secret or of an identity."""

import base64
import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import yarl

from helmrunner.api.resources import Key
from helmrunner.api.sources import Bucket
from helmrunner.cloud.errors import CloudError, MissingExtra
from helmrunner.cloud.identities import Identities, Request
from helmrunner.cloud.principal import Principal, text_of
from helmrunner.sources import credentials, errors
from helmrunner.sources.bucket import blob, gcs
from helmrunner.sources.bucket.client import Client
from helmrunner.sources.bucket.s3 import Address, BucketClient
from helmrunner.sources.credentials import Secret
from helmrunner.sources.http import Access, Http
from helmrunner.sources.lookup import Lookup
from helmrunner.sources.provider import timeout_of

_Opened = tuple[Client, Principal | None]


@dataclass(frozen=True)
class Logins:
    lookup: Lookup
    http: Http
    cloud: Identities

    def identity_of(self, source: Bucket) -> tuple[str, str] | None:
        """The provider and ServiceAccount, if it uses a cloud identity. Raises if it may not."""
        spec = source.spec
        if spec.sts and (spec.provider, spec.sts.provider) != ("aws", "aws"):
            raise errors.unsupported("spec.sts; put accesskey and secretkey in spec.secretRef")
        if spec.provider == "generic" or spec.secret_ref:
            return None
        with as_source_error():
            return spec.provider, self.cloud.account_of(_request(source))

    async def client(self, source: Bucket) -> _Opened:
        """The client, and the principal if a provider gave its credentials."""
        spec, namespace = source.spec, source.metadata.namespace
        self.identity_of(source)
        access = await credentials.connection_of(self.lookup, source)
        key = Key(namespace, spec.secret_ref.name) if spec.secret_ref else None
        secret = await Secret.read(self.lookup, key) if key else None
        opening = {"gcp": self._gcs, "azure": self._blob}.get(spec.provider, self._s3)
        return await opening(source, access, secret)

    async def _s3(self, source: Bucket, access: Access, secret: Secret | None) -> _Opened:
        spec, name = source.spec, source.spec.bucket_name
        address = Address.of(spec.endpoint, name, region=spec.region, insecure=spec.insecure)
        client = BucketClient(self.http, address, access, None, timeout_of(spec.timeout))
        if secret:
            keys = text_of(secret.data, "accesskey"), text_of(secret.data, "secretkey")
            if not all(keys):
                raise credentials.refused(secret.key, "needs both 'accesskey' and 'secretkey'")
            return replace(client, keys=keys), None
        if spec.provider == "generic":
            return client, None
        if access.proxy and (spec.cert_secret_ref or spec.insecure):
            message = (
                "the provider aws cannot be used with proxySecretRef and either certSecretRef or "
                "insecure, since that proxy could read the token"
            )
            raise CloudError(message, retryable=False)
        principal = await self.cloud.principal(_request(source, access))
        url, sts = f"{address.scheme}://{address.host}", spec.sts.endpoint if spec.sts else ""
        found = await self.cloud.s3_keys(principal, url, spec.region, sts)
        keys = found.access, found.secret
        return replace(client, keys=keys, session_token=found.token), principal

    async def _gcs(self, source: Bucket, access: Access, secret: Secret | None) -> _Opened:
        spec, request = source.spec, _request(source, access)
        # Flux ignores the endpoint, but a project's rules match it.
        if spec.endpoint.removeprefix("https://").rstrip("/") != gcs.HOST:
            raise errors.invalid_url(f"with the provider gcp, spec.endpoint must be {gcs.HOST}")
        _check_name(spec.bucket_name)
        if secret is None:
            principal = await self.cloud.principal(request)
        elif key := secret.data.get("serviceaccount"):
            principal = self.cloud.principal_of_secret(request, {"serviceaccount": key})
        else:
            raise credentials.refused(secret.key, "has no 'serviceaccount'")
        # As in Flux, certSecretRef does not count here. Its CA would let a proxy read the token.
        access = Access(token=await self.cloud.gcs_token(principal), proxy=access.proxy)
        client = gcs.GcsClient(self.http, spec.bucket_name, access, timeout_of(spec.timeout))
        return client, principal

    async def _blob(self, source: Bucket, access: Access, secret: Secret | None) -> _Opened:
        spec, request = source.spec, _request(source, access)
        endpoint = blob.endpoint_of(spec.endpoint)
        _check_name(spec.bucket_name)
        client = blob.BlobClient(
            endpoint=endpoint.with_query(None).with_fragment(None),
            container=spec.bucket_name,
            timeout=timeout_of(spec.timeout),
            proxy=access.proxy,
        )
        if secret is None:
            principal = await self.cloud.principal(request)
        elif text_of(secret.data, "clientId"):
            principal = self.cloud.principal_of_secret(request, secret.data)
        elif key := text_of(secret.data, "accountKey"):
            try:
                base64.b64decode(key, validate=True)
            except ValueError:
                raise credentials.refused(secret.key, "has no base64 in 'accountKey'") from None
            return replace(client, account_key=key), None
        elif signature := text_of(secret.data, "sasKey").removeprefix("?"):
            query = endpoint.update_query(yarl.URL(f"?{signature}").query).raw_query_string
            return replace(client, signature=query), None
        else:
            raise credentials.refused(secret.key, "needs 'clientId', 'accountKey' or 'sasKey'")
        token = await self.cloud.blob_token(principal, str(client.endpoint))
        return replace(client, token=token), principal


@contextlib.contextmanager
def as_source_error(reason: str = errors.AUTHENTICATION_FAILED) -> Iterator[None]:
    try:
        yield
    except CloudError as error:
        reason = errors.UNSUPPORTED if isinstance(error, MissingExtra) else reason
        raise errors.SourceError(reason, str(error), retryable=error.retryable) from None


def _request(source: Bucket, access: Access | None = None) -> Request:
    return Request(
        provider=source.spec.provider,
        namespace=source.metadata.namespace,
        service_account=source.spec.service_account_name,
        proxy=access.proxy if access else "",
    )


def _check_name(name: str) -> None:
    if not re.fullmatch(r"[\w$][\w.-]*", name, re.ASCII):
        raise errors.invalid_url(f"spec.bucketName '{name[:100]}' is not the name of a bucket")
