"""Prometheus metrics for every workspace. They are read from Redis, so each gateway gives the same."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import accumulate

from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from taskloom_core.serving.monitoring import Monitor
from taskloom_core.store.wire.encode_tasks import PRIORITY_NAMES


class _Figures(Collector):
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor

    def collect(self) -> Iterator[Metric]:
        queue, handler = ["workspace", "handler", "priority"], ["workspace", "handler"]
        tasks = GaugeMetricFamily("taskloom_tasks", "Tasks by state.", labels=["workspace", "state"])
        workers = GaugeMetricFamily("taskloom_live_workers", "Workers whose lease holds.", labels=["workspace"])
        depth = GaugeMetricFamily("taskloom_queue_depth", "Ready tasks that wait for a worker.", labels=queue)
        age = GaugeMetricFamily(
            "taskloom_oldest_ready_seconds", "How long a queue's oldest task has waited.", labels=queue
        )
        attempts = CounterMetricFamily("taskloom_attempts", "Ended attempts.", labels=[*handler, "outcome"])
        durations = HistogramMetricFamily(
            "taskloom_attempt_duration_seconds", "How long attempts took.", labels=handler
        )
        paused = GaugeMetricFamily(
            "taskloom_workspace_paused",
            "1 while a wide operation or an older format hides its other figures.",
            labels=["workspace"],
        )
        waiting_for = GaugeMetricFamily(
            "taskloom_waiting_tasks", "Tasks that wait for a person, a signal or a limit.", labels=["workspace", "for"]
        )
        allowed = GaugeMetricFamily("taskloom_allowed_failures", "Failed tasks that may fail.", labels=["workspace"])
        schedules = GaugeMetricFamily("taskloom_schedules", "Schedules.", labels=["workspace"])
        for workspace, read in self._monitor.figures():
            if not read:
                paused.add_metric([workspace], 1)
                continue
            found, queues = read
            paused.add_metric([workspace], 0)
            workers.add_metric([workspace], found["workers"])
            allowed.add_metric([workspace], found["allowed_failures"])
            schedules.add_metric([workspace], found["schedules"])
            for what, count in found["waiting_for"].items():
                waiting_for.add_metric([workspace, what], count)
            for state, count in found["counts"].items():
                tasks.add_metric([workspace, state], count)
            for name, priority, waiting, waited_ms in queues:
                depth.add_metric([workspace, name, PRIORITY_NAMES[priority]], waiting)
                age.add_metric([workspace, name, PRIORITY_NAMES[priority]], waited_ms / 1000)
            ended, lengths = Counter[tuple[str, str]](), defaultdict[str, Counter[int]](Counter)
            figures = {field: int(amount) for field, amount in dict(found["figures"]).items()}
            for name, outcome, place in (field.split(" ") for field in figures if " " in field):
                ended[name, outcome] += (count := figures[f"{name} {outcome} {place}"])
                lengths[name][int(place)] += count
            for labels, count in ended.items():
                attempts.add_metric([workspace, *labels], count)
            bounds = [*(str(ms / 1000) for ms in found["durations"]), "+Inf"]
            for name, by_place in lengths.items():
                buckets = zip(bounds, accumulate(by_place[place + 1] for place in range(len(bounds))), strict=True)
                durations.add_metric([workspace, name], [*buckets], figures.get(name, 0) / 1000)
        yield from (tasks, workers, depth, age, attempts, durations, paused, waiting_for, allowed, schedules)


def render(monitor: Monitor) -> bytes:
    return generate_latest(_Figures(monitor))
