import asyncio
import contextlib
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Option

from helmrunner.cli import options, output


def _controller_flag(*names: str, **more: Any) -> Any:
    return Option(*names, rich_help_panel="Give the same as to the controller", **more)


def _oidc_flag(text: str, metavar: str | None = None, **more: Any) -> Any:
    return Option(help=text, metavar=metavar, rich_help_panel="Single sign-on", **more)


def serve(
    listen: Annotated[
        str, Option(metavar="HOST:PORT", help="Without a host, every interface.")
    ] = "127.0.0.1:8484",
    tls_cert_file: Annotated[Path | None, Option(help="Serve HTTPS with this.")] = None,
    tls_key_file: Annotated[Path | None, Option(help="The certificate's key.")] = None,
    allow_host: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A name that the server is reached by. May be repeated."),
    ] = None,
    link: Annotated[
        bool | None,
        Option(
            help="Print a link that signs a browser in as the kubeconfig's user.",
            show_default="on loopback, unless that is a ServiceAccount",
        ),
    ] = None,
    recheck_interval: Annotated[
        str, Option(metavar="DURATION", help="How long a token or a permission is cached.")
    ] = "10s",
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    cache_dir: options.CacheDir = None,
    log_level: options.LogLevel = "info",
    log_encoding: options.LogEncoding = "json",
    default_service_account: Annotated[str, _controller_flag()] = "",
    default_kubeconfig_service_account: Annotated[str, _controller_flag()] = "",
    no_cross_namespace_refs: Annotated[
        bool, _controller_flag(options.CROSS_NAMESPACE_FLAGS)
    ] = False,
    insecure_kubeconfig_exec: Annotated[bool, _controller_flag()] = False,
    insecure_kubeconfig_tls: Annotated[bool, _controller_flag()] = False,
    feature_gates: Annotated[list[str] | None, _controller_flag(metavar="NAME=BOOL")] = None,
    default_upgrade_crds: Annotated[
        Literal["Skip", "Create", "CreateReplace"], _controller_flag()
    ] = "Skip",
    allow_schema_urls: options.AllowSchemaUrls = None,
    max_failed_sign_ins: Annotated[
        int, Option(min=1, metavar="N", help="A minute, from one address. More are slowed down.")
    ] = 20,
    oidc_issuer: Annotated[str, _oidc_flag("The OpenID provider.", "URL")] = "",
    oidc_client_id: Annotated[str, _oidc_flag("This server's id at the provider.", "ID")] = "",
    oidc_client_secret_file: Annotated[Path | None, _oidc_flag("Holds its secret.")] = None,
    oidc_external_url: Annotated[
        str, _oidc_flag("Where people open the page. Optional on loopback.", "URL")
    ] = "",
    oidc_username_claim: Annotated[str, _oidc_flag("Names the user.", "CLAIM")] = "email",
    oidc_username_prefix: Annotated[str, _oidc_flag("`-` for none.", "PREFIX")] = "oidc:",
    oidc_groups_claim: Annotated[str, _oidc_flag("Lists the groups.", "CLAIM")] = "groups",
    oidc_groups_prefix: Annotated[str, _oidc_flag("`-` for none.", "PREFIX")] = "oidc:",
    oidc_group: Annotated[
        list[str] | None,
        _oidc_flag("Keep only this group, named without the prefix. May be repeated.", "NAME"),
    ] = None,
    oidc_scopes: Annotated[
        list[str] | None,
        _oidc_flag(
            "What to ask for besides openid, with commas.",
            "SCOPES",
            show_default="email, profile, groups and offline_access, if offered",
        ),
    ] = None,
    oidc_auth_parameter: Annotated[
        list[str] | None, _oidc_flag("Added to the sign-in's URL. May be repeated.", "NAME=VALUE")
    ] = None,
    oidc_ca_file: Annotated[Path | None, _oidc_flag("The provider's authority.")] = None,
    oidc_session_lifetime: Annotated[
        str, _oidc_flag("After this, a person signs in again.", "DURATION")
    ] = "12h",
    oidc_session_key_file: Annotated[
        Path | None,
        _oidc_flag(
            "Keys that encrypt the cookie, one a line, the newest first.",
            show_default="the client's secret",
        ),
    ] = None,
) -> None:
    """Serve the HTTP API and the web page."""
    from helmrunner.cli.options import controller
    from helmrunner.controller.runtime import logs, probes
    from helmrunner.helm.clusters import AccessPolicy
    from helmrunner.kube.config import ClusterConfig
    from helmrunner.server.auth.oidc import settings as sso
    from helmrunner.server.auth.oidc.identity import ClaimMapping
    from helmrunner.server.settings import Settings
    from helmrunner.tools import pinned, temp_dir

    address = None
    with contextlib.suppress(ValueError):
        address = probes.split_address(listen)
    if address is None:
        problem = f"{listen!r} is not an address such as 127.0.0.1:8484 or :8484"
        raise typer.BadParameter(problem, param_hint="--listen")
    if (tls_cert_file is None) != (tls_key_file is None):
        raise output.CommandError("--tls-cert-file and --tls-key-file go together")
    gates = controller.read_flag("feature_gates", controller.read_gates, feature_gates)
    seconds = controller.read_flag("recheck_interval", controller.read_seconds, recheck_interval)
    oidc = None
    if oidc_issuer:
        lifetime = controller.read_flag(
            "oidc_session_lifetime", controller.read_seconds, oidc_session_lifetime
        )
        oidc = sso.OidcSettings(
            issuer=oidc_issuer,
            client_id=oidc_client_id,
            client_secret=sso.read_secret("--oidc-client-secret-file", oidc_client_secret_file),
            claims=ClaimMapping(
                username_claim=oidc_username_claim,
                username_prefix="" if oidc_username_prefix == "-" else oidc_username_prefix,
                groups_claim=oidc_groups_claim,
                groups_prefix="" if oidc_groups_prefix == "-" else oidc_groups_prefix,
                only_groups=frozenset(oidc_group or ()),
            ),
            external_url=oidc_external_url,
            scopes=tuple(" ".join(oidc_scopes or ()).replace(",", " ").split()),
            parameters=sso.read_parameters(oidc_auth_parameter or ()),
            authority=sso.read_file("--oidc-ca-file", oidc_ca_file),
            session_seconds=lifetime,
            session_keys=sso.read_lines("--oidc-session-key-file", oidc_session_key_file),
        )
    elif oidc_client_id or oidc_client_secret_file or oidc_external_url or oidc_session_key_file:
        raise output.CommandError("the other --oidc flags need --oidc-issuer")
    config = ClusterConfig.load(kubeconfig, context)
    settings = Settings(
        cache_dir=(cache_dir or pinned.cache_directory() / "server").absolute(),
        tools=pinned.ensure(["helm", "kustomize"]),
        host=address[0] or "",
        port=address[1],
        tls=(tls_cert_file, tls_key_file) if tls_cert_file and tls_key_file else None,
        allowed_hosts=frozenset(name.lower().partition(":")[0] for name in allow_host or ()),
        link=link,
        recheck_seconds=seconds,
        oidc=oidc,
        failed_sign_ins_per_minute=max_failed_sign_ins,
        access_policy=AccessPolicy(
            default_service_account=default_service_account,
            default_kubeconfig_service_account=default_kubeconfig_service_account,
            insecure_kubeconfig_exec=insecure_kubeconfig_exec,
            insecure_kubeconfig_tls=insecure_kubeconfig_tls,
            object_level_workload_identity=gates.object_level_workload_identity,
        ),
        no_cross_namespace_refs=no_cross_namespace_refs,
        feature_gates=gates,
        default_upgrade_crds=default_upgrade_crds,
        allow_schema_urls=tuple(allow_schema_urls or ()),
    )
    if link and not settings.is_local:
        raise output.CommandError("--link needs a --listen address on loopback")
    if oidc and not (oidc.external_url or settings.is_local):
        raise output.CommandError("--oidc-issuer needs --oidc-external-url, except on loopback")
    from helmrunner.server import process

    logs.configure(level=log_level, encoding=log_encoding)
    with temp_dir.private_folder():
        asyncio.run(process.run(settings, config, say=lambda line: print(line, flush=True)))
