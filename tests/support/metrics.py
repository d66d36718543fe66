"""A controller's metrics, as Prometheus would read them."""

import aiohttp
from prometheus_client.parser import text_string_to_metric_families


class Scrape:
    def __init__(self, text):
        self.text = text
        self.families = list(text_string_to_metric_families(text))
        self.samples = [sample for family in self.families for sample in family.samples]
        self.names = {sample.name for sample in self.samples}

    def find(self, name, /, **labels):
        return [s for s in self.samples if s.name == name and labels.items() <= s.labels.items()]

    def value(self, name, /, **labels):
        """The sum of the matching series, or None if there is none."""
        found = self.find(name, **labels)
        return sum(sample.value for sample in found) if found else None


async def scrape(controller):
    async with aiohttp.request("GET", f"http://{controller.metrics_addr}/metrics") as response:
        response.raise_for_status()
        return Scrape(await response.text())
