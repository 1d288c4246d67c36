"""How long a batch's forecasters would take on this worker."""

import stresscast_generators as generators
from stresscast_domain.layout import ARMS
from stresscast_forecasters import registry
from stresscast_forecasters.interface import Workload
from stresscast_forecasters.runner import measure_workload
from stresscast_worker.context import JobContext, Outcome
from stresscast_worker.loaders import suite_named


def estimate(context: JobContext) -> Outcome:
    """Estimate each forecaster's seconds, and their sum."""
    request = context.job.payload
    with context.database.read() as connection:
        suite = suite_named(connection, request["suite"])
    if request["pairs"]:
        layout = generators.sealed_layout(suite, request["pairs"], False)
        tasks = sum(len(ARMS) * len(one.replicates) * len(one.origins) for one in layout.mechanisms)
        workload = Workload(tasks, tasks, max(one.channels for one in layout.mechanisms), layout.horizons)
    else:
        # Only drawing an open batch shows how many of its histories are the same.
        workload = measure_workload(generators.draw_open(suite, request["seeds"]).tasks)
    choices = [registry.parse(name) for name in request["forecasters"]]
    seconds = [choice.estimate_seconds(workload) for choice in choices]
    rows = [
        {"name": one.name, "seconds": time, "reduction": one.reduction, "unavailable": one.reference.unavailable()}
        for one, time in zip(choices, seconds, strict=True)
    ]
    totals = {"tasks": workload.contexts, "histories": workload.histories, "seconds": sum(seconds)}
    return Outcome(result={**totals, "forecasters": rows})
