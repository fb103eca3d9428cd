"""The daemon's metrics, as Prometheus's own parser reads them."""

from prometheus_client.parser import text_string_to_metric_families

from harness.http import Http


def metric(server: Http, name: str, **labels: str) -> float:
    """The sum of the samples of `tracesym_NAME` that have those labels."""
    text = server.get("/metrics").ok().text
    families = text_string_to_metric_families(text)  # type: ignore[no-untyped-call]
    return float(sum(sample.value for family in families for sample in family.samples
                     if sample.name == f"tracesym_{name}"
                     and labels.items() <= sample.labels.items()))
