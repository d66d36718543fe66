"""How many round trips in a row an upgrade takes, and how many writes a release makes.

A proxy answers the requests of a round only when all of them have come. So they are proven to be
under way together, however the processes are scheduled.
"""

import asyncio
import re
from collections import Counter

from tests.support import api_front, charts, metrics
from tests.support.faulty_proxy import FaultyProxy
from tests.support.waiting import eventually

# As podinfo, it has four kinds. None has a controller, whose writes would start health checks.
OTHERS = """
apiVersion: v1
kind: ServiceAccount
metadata: {name: web}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {clusterIP: None, ports: [{port: 80}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web}
spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}
"""
KINDS = ["serviceaccounts", "configmaps", "services", "ingresses"]
V1, V2 = "secrets/sh.helm.release.v1.web.v1", "secrets/sh.helm.release.v1.web.v2"
UPGRADE = [
    {"GET secrets"},
    {"PATCH helmreleases/web/status"},
    {"GET secrets", f"GET {V1}", f"GET {V2}"},
    {"GET secrets"},
    {"GET /api", "GET /apis"},
    {"GET secrets"},
    {"POST secrets"},
    {"GET serviceaccounts/web", "GET configmaps/web"},
    {"PATCH serviceaccounts/web"},
    {"PATCH configmaps/web", "GET services/web"},
    {"PATCH services/web", "GET ingresses/web"},
    {"PATCH ingresses/web"},
    {f"GET {kind}" for kind in KINDS},
    {f"PUT {V1}"},
    {f"PUT {V2}"},
    {f"GET {kind}/web" for kind in KINDS},
    {"GET secrets"},
    {"PATCH helmreleases/web/status"},
]
UNCOUNTED = {"GET /api", "GET /apis", "POST events"}
"""Discovery is checked again after a second, and nothing waits for an event."""


class Rounds(FaultyProxy):
    def __init__(self, kube, kubeconfig, namespace):
        super().__init__(kube, kubeconfig)
        self.remaining, self.unexpected, self.writes = [], [], Counter()
        self._path = re.compile(rf"(/apis?)$|/.*/namespaces/{namespace}/(.*)")
        self._complete = asyncio.Event()

    async def handle(self, request):
        if (found := self._path.match(request.path)) and "watch" not in request.query:
            name = f"{request.method} {found[1] or found[2]}"
            self.writes[name] += request.method != "GET" and "dryRun" not in request.query
            await self._with_its_round(name)
        return await super().handle(request)

    async def _with_its_round(self, name):
        if self.remaining and name in self.remaining[0]:
            complete = self._complete
            self.remaining[0].remove(name)
            if not self.remaining[0]:
                del self.remaining[0]
                complete.set()
                self._complete = asyncio.Event()
            await complete.wait()
        elif self.remaining and name not in UNCOUNTED:
            self.unexpected.append(name)

    def _target(self, request):
        # A cache that lags would cost further reads.
        return re.sub(r"&resourceVersion=0$", "", request.raw_path)


async def test_an_upgrade_takes_eighteen_round_trips_and_eleven_writes(
    own_releases, start_controller, kube, namespace, tmp_path
):
    releases, proxy = own_releases, Rounds(kube, tmp_path / "kubeconfig", namespace)
    async with api_front.serve(proxy.handle) as front:
        proxy.kubeconfig.write_text(front.kubeconfig(proxy.token))
        controller = start_controller(
            f"--kubeconfig={proxy.kubeconfig}",
            "--watch-label-selector=",  # A shard would also write its claim.
            "--watch-all-namespaces=false",
            environment={"RUNTIME_NAMESPACE": namespace},
            wait=False,
        )
        await asyncio.to_thread(controller.wait_until_ready)

        async def settled(revision):
            await releases.has("Healthy", "True", saying=f"revision {revision}")
            await releases.event("InstallSucceeded" if revision == 1 else "UpgradeSucceeded")
            await eventually(lambda: is_idle(controller))

        await releases.publish({"cm.yaml": charts.CONFIG_MAP, "others.yaml": OTHERS})
        await releases.install(interval="1h")
        await settled(1)
        proxy.remaining, proxy.writes = [set(each) for each in UPGRADE], Counter()
        await releases.patch(values={"message": "two"})
        await eventually(lambda: proxy.unexpected or not proxy.remaining)
        assert proxy.unexpected == []
        await settled(2)
        await asyncio.to_thread(controller.stop)

    assert +proxy.writes == {
        **{f"PATCH {kind}/web": 1 for kind in KINDS},
        "POST secrets": 1,
        f"PUT {V1}": 1,
        f"PUT {V2}": 1,
        "POST events": 1,
        "PATCH helmreleases/web/status": 3,
    }


async def is_idle(controller):
    found = await metrics.scrape(controller)
    return not found.value("workqueue_depth") + found.value("controller_runtime_active_workers")
