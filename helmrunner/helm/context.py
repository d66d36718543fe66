"""What all releases of one `HelmRunner` share."""

from dataclasses import dataclass
from pathlib import Path

from helmrunner.api.actions import CRDPolicy
from helmrunner.helm.actions.concurrency import Capacity
from helmrunner.helm.command import HelmCommand
from helmrunner.helm.gateway.server import Gateway


@dataclass(frozen=True)
class Programs:
    helm: HelmCommand
    kustomize: Path


@dataclass(frozen=True)
class RunnerContext:
    programs: Programs
    gateway: Gateway
    capacity: Capacity
    default_upgrade_crds: CRDPolicy
    """The CRD policy of an upgrade whose spec sets none."""
    allow_dns_lookups: bool
