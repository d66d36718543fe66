"""Credentials for ECR, S3 and EKS, through botocore."""

import base64
import re
import time
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

from helmrunner.cloud import endpoint, hosts
from helmrunner.cloud.endpoint import ClusterLogin, Endpoint
from helmrunner.cloud.errors import CloudError
from helmrunner.cloud.principal import Exchange
from helmrunner.cloud.tokens import Expiring

_ROLE = "eks.amazonaws.com/role-arn"
_CLUSTER = rf"arn:aws[\w-]*:eks:({hosts.AWS_REGION}):\d{{12}}:cluster/([\w-]{{1,100}})"
_CLUSTER_TOKEN_SECONDS = 14 * 60
"""EKS accepts a signature for 15 minutes, whatever it says itself."""
_STATIC_KEY_SECONDS = 900


@dataclass(frozen=True)
class Keys:
    access: str
    secret: str = field(repr=False)
    token: str | None = field(default=None, repr=False)


def check_registry(host: str) -> None:
    hosts.ecr_region(host)


def registry_login(exchange: Exchange, host: str) -> Expiring[tuple[str, str]]:
    public, session = host == hosts.ECR_PUBLIC, _session(exchange, hosts.ecr_region(host))
    client = _client(session, "ecr-public" if public else "ecr", _keys(exchange, session).value)
    found = client.get_authorization_token()["authorizationData"]
    found = found if public else found[0]
    user, _, password = base64.b64decode(found["authorizationToken"]).decode().partition(":")
    return Expiring((user, password), found["expiresAt"].timestamp())


def keys(exchange: Exchange, region: str, sts: str) -> Expiring[Keys]:
    return _keys(exchange, _session(exchange, region, sts))


def cluster_login(exchange: Exchange, cluster: str, address: str) -> Expiring[ClusterLogin]:
    if not (parts := re.fullmatch(_CLUSTER, cluster, re.ASCII)):
        raise CloudError("the key 'cluster' must be arn:aws:eks:REGION:ACCOUNT:cluster/NAME")
    session, name = _session(exchange, parts[1]), parts[2]
    own, started = _keys(exchange, session), time.time()
    found = _client(session, "eks", own.value).describe_cluster(name=name)["cluster"]
    # EKS looks the name up in the caller's account, which may have a namesake.
    if found["arn"] != cluster:
        raise CloudError(f"this identity's account has {found['arn']}, and not {cluster}")
    ca = base64.b64decode(found.get("certificateAuthority", {}).get("data", ""))
    known = [Endpoint(found["endpoint"], ca or None)] if found.get("endpoint") else []

    def name_cluster(request: Any, **_: object) -> None:
        request.headers["x-k8s-aws-id"] = name

    sts = _client(session, "sts", own.value)
    sts.meta.events.register("before-sign.sts.GetCallerIdentity", name_cluster)
    url = sts.generate_presigned_url("get_caller_identity", ExpiresIn=60, HttpMethod="GET")
    token = "k8s-aws-v1." + base64.urlsafe_b64encode(url.encode()).decode().rstrip("=")
    expires = min(own.expires, started + _CLUSTER_TOKEN_SECONDS)
    return Expiring(ClusterLogin(endpoint.choose(known, address), token), expires)


def _keys(exchange: Exchange, session: Any) -> Expiring[Keys]:
    if account := exchange.principal.account:
        from botocore import UNSIGNED
        from botocore.config import Config

        pattern, example = r"arn:aws[\w-]*:iam::\d{12}:role/[!-~]+", "arn:aws:iam::ID:role/NAME"
        role = account.annotation(_ROLE, pattern, example)
        region = session.get_config_variable("region")
        sts = session.create_client("sts", config=Config(signature_version=UNSIGNED))
        found = sts.assume_role_with_web_identity(
            RoleArn=role,
            # Flux's name, which a role's trust policy may require.
            RoleSessionName=f"{account.name}.{account.namespace}.{region}.fluxcd.io"[:64],
            WebIdentityToken=exchange.account_token("sts.amazonaws.com"),
        )["Credentials"]
        parts = found["AccessKeyId"], found["SecretAccessKey"], found["SessionToken"]
        expiry = found["Expiration"]
    else:
        if not exchange.metadata:
            for provider in ("container-role", "iam-role"):
                session.get_component("credential_provider").remove(provider)
        if (credentials := session.get_credentials()) is None:
            raise exchange.not_found("no AWS credentials were found")
        parts = credentials.get_frozen_credentials()[:3]
        expiry = getattr(credentials, "_expiry_time", None)  # botocore has no public name for it.
    exchange.secrets.extend(filter(None, parts[1:]))
    expires = expiry.timestamp() if expiry else time.time() + _STATIC_KEY_SECONDS
    return Expiring(Keys(*parts), expires)


def _session(exchange: Exchange, region: str, sts: str = "") -> Any:
    """A new one each time, as a session would keep credentials that were refused."""
    import botocore.session
    from botocore.awsrequest import AWSResponse
    from botocore.config import Config

    from helmrunner.cloud.session import Session

    limits = Config(
        retries={"mode": "standard", "total_max_attempts": 1},
        defaults_mode="standard",  # With `auto`, botocore would ask the metadata service.
    )
    session = botocore.session.Session()
    session.set_config_variable("region", region)

    def send(request: Any, **_: object) -> Any:
        ca_bundle = session.get_config_variable("ca_bundle")
        with Session(exchange.principal.proxy, ca_bundle=ca_bundle) as http:
            headers = dict(request.headers)
            found = http.request(request.method, request.url, headers=headers, data=request.body)
        body = SimpleNamespace(stream=lambda: [found.content])
        return AWSResponse(request.url, found.status_code, found.headers, body)

    session.register("before-send", send)
    create = session.create_client

    # The clients that botocore makes for its own chain pass through here too.
    def create_client(service_name: str, **options: Any) -> Any:
        options["config"] = limits.merge(options.get("config") or Config())
        if sts and service_name == "sts":
            options["endpoint_url"] = sts
        return create(service_name, **options)

    session.create_client = create_client
    return session


def _client(session: Any, service: str, keys: Keys) -> Any:
    return session.create_client(
        service,
        aws_access_key_id=keys.access,
        aws_secret_access_key=keys.secret,
        aws_session_token=keys.token,
    )
