"""Converts the flags of `helmrunner run` to the controller's settings."""

import dataclasses
import logging
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NoReturn, TypeVar

import typer
import yarl

from helmrunner.api.selectors import Selector
from helmrunner.cli.command import BOOLEANS
from helmrunner.controller.runtime import probes
from helmrunner.controller.settings import Settings
from helmrunner.formats import durations
from helmrunner.release.feature_gates import FeatureGates
from helmrunner.release.health import levels

T = TypeVar("T")
_log = logging.getLogger(__name__)

GATES = {
    "AdditiveCELDependencyCheck": "additive_cel_dependency_check",
    "AllowDNSLookups": "allow_dns_lookups",
    "CancelHealthCheckOnNewRevision": "cancel_health_check_on_new_revision",
    "DefaultToRetryOnFailure": "default_to_retry_on_failure",
    "DirectSourceFetch": "direct_source_fetch",
    "DisableChartDigestTracking": "disable_chart_digest_tracking",
    "DisableConfigWatchers": "disable_config_watchers",
    "ExternalArtifact": "external_artifact",
    "ObjectLevelWorkloadIdentity": "object_level_workload_identity",
    "UseHelm3Defaults": "use_helm3_defaults",
}

_NO_OOM_WATCH = "the controller's own memory is not watched"
_NO_RATE_LIMIT = "requests are paced by the API server's priority and fairness alone"
_NO_TOKEN_CACHE = "cloud tokens are always cached, for an hour at most"
GATES_WITHOUT_EFFECT = {
    "AdoptLegacyReleases": "it is obsolete in Flux too",
    "CacheSecretsAndConfigMaps": "Secrets and ConfigMaps are always read from the API server",
    "CorrectDrift": "set spec.driftDetection.mode on each release",
    "DetectDrift": "set spec.driftDetection.mode on each release",
    "OOMWatch": _NO_OOM_WATCH,
}
FLAGS_WITHOUT_EFFECT = {
    "kube_api_qps": _NO_RATE_LIMIT,
    "kube_api_burst": _NO_RATE_LIMIT,
    "oom_watch_interval": _NO_OOM_WATCH,
    "oom_watch_memory_threshold": _NO_OOM_WATCH,
    "oom_watch_max_memory_path": _NO_OOM_WATCH,
    "oom_watch_current_memory_path": _NO_OOM_WATCH,
    "token_cache_max_size": _NO_TOKEN_CACHE,
    "token_cache_max_duration": _NO_TOKEN_CACHE,
}


def read(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of `Settings`, except for its two folders."""
    values = dict(flags)
    for name, convert in _CONVERSIONS.items():
        values[name] = read_flag(name, convert, flags[name])
    values["override_managers"] = tuple(flags["override_manager"] or ())
    values["allow_schema_urls"] = tuple(flags.get("allow_schema_urls") or ())
    values.setdefault("user_logins", False)
    values["runtime_namespace"] = os.environ.get("RUNTIME_NAMESPACE", "")
    _check_combinations(values)
    names = {field.name for field in dataclasses.fields(Settings)} - {"cache_dir", "tools"}
    return {name: values[name] for name in names}


def read_flag(name: str, convert: Callable[[Any], T], value: object) -> T:
    """Converts a flag's value, and reports a ValueError as a usage error of that flag."""
    try:
        return convert(value)
    except ValueError as error:
        _refuse(name, str(error))


def log_without_effect(given: Collection[str], gates: Sequence[str]) -> None:
    for name, why in FLAGS_WITHOUT_EFFECT.items():
        if name in given:
            _log.warning("%s has no effect: %s", _flag(name), why)
    for name in _gate_states(gates):
        if name in GATES_WITHOUT_EFFECT:
            _log.warning("the feature gate %s has no effect: %s", name, GATES_WITHOUT_EFFECT[name])


def _check_combinations(values: Mapping[str, Any]) -> None:
    if not values["watch_all_namespaces"] and not values["runtime_namespace"]:
        _refuse("watch_all_namespaces", "false needs RUNTIME_NAMESPACE to name a namespace")
    if values["min_retry_delay"] > values["max_retry_delay"]:
        _refuse("min_retry_delay", "it is longer than --max-retry-delay")
    for shorter, longer in [
        ("leader_election_renew_deadline", "leader_election_lease_duration"),
        ("leader_election_retry_period", "leader_election_renew_deadline"),
    ]:
        if values[shorter] >= values[longer]:
            _refuse(shorter, f"it must be shorter than {_flag(longer)}")
    identities = values["feature_gates"].object_level_workload_identity
    if values["default_kubeconfig_service_account"] and not identities:
        problem = "it needs --feature-gates=ObjectLevelWorkloadIdentity=true"
        _refuse("default_kubeconfig_service_account", problem)


def _gate_states(arguments: Sequence[str]) -> dict[str, bool]:
    states = {}
    for pair in filter(str.strip, ",".join(arguments).split(",")):
        name, _, state = (part.strip() for part in pair.partition("="))
        if name not in GATES and name not in GATES_WITHOUT_EFFECT:
            known = ", ".join(sorted(GATES | GATES_WITHOUT_EFFECT))
            raise ValueError(f"{name!r} is not a feature gate. These are: {known}")
        if state not in BOOLEANS:
            raise ValueError(f"write {name}=true or {name}=false")
        states[name] = BOOLEANS[state]
    return states


def read_gates(arguments: Sequence[str] | None) -> FeatureGates:
    states = _gate_states(arguments or [])
    return FeatureGates(**{GATES[name]: on for name, on in states.items() if name in GATES})


def _seconds_or_zero(text: str) -> float:
    if (seconds := durations.parse(text)) < 0:
        raise ValueError(f"{text} is too short")
    return seconds


def read_seconds(text: str) -> float:
    if not (seconds := _seconds_or_zero(text)):
        raise ValueError(f"{text} is too short")
    return seconds


def _selector(text: str) -> str:
    Selector(text)
    return text  # Not normalized, since a shard's Lease is named after the exact text.


def _address(text: str) -> str:
    probes.split_address(text)
    return text


def _url(text: str) -> str:
    url = yarl.URL(text)
    if text and (url.scheme not in ("http", "https") or not url.host):
        raise ValueError("it is not a URL that starts with http:// or https://")
    return text


_CONVERSIONS: dict[str, Callable[[Any], object]] = {
    "events_addr": _url,
    "exclude_kinds": levels.kind_patterns,
    "feature_gates": read_gates,
    "graceful_shutdown_timeout": _seconds_or_zero,
    "health_addr": _address,
    "http_timeout": read_seconds,
    "leader_election_lease_duration": read_seconds,
    "leader_election_renew_deadline": read_seconds,
    "leader_election_retry_period": read_seconds,
    "max_retry_delay": read_seconds,
    "metrics_addr": _address,
    "min_retry_delay": read_seconds,
    "oom_watch_interval": _seconds_or_zero,
    "requeue_dependency": read_seconds,
    "token_cache_max_duration": _seconds_or_zero,
    "watch_configs_label_selector": _selector,
    "watch_label_selector": _selector,
}


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _refuse(name: str, problem: str) -> NoReturn:
    raise typer.BadParameter(problem, param_hint=_flag(name)) from None
