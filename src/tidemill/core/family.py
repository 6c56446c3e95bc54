"""Which jobs come before and after which."""

from collections.abc import Iterable
from functools import cache

from tidemill.core.graph import logical_order, reach, reverse
from tidemill.core.records import Job


class Family:
    def __init__(self, jobs: Iterable[Job]) -> None:
        named = {(job.workspace.id, job.name): job for job in jobs if not job.removed}

        def find(job: Job, names: Iterable[str]) -> list[Job]:
            return [named[key] for name in names if (key := (job.workspace.id, name)) in named]

        self.listed = {job: find(job, job.plan.after) for job in named.values()}
        self.upstream = {job: find(job, (*job.plan.after, *job.plan.upstream)) for job in named.values()}
        self.followers = reverse(self.listed)
        downstream = reverse(self.upstream)
        self.rank = {job: rank for rank, job in enumerate(logical_order(self.upstream))}

        def in_order(graph: dict[Job, list[Job]], job: Job) -> list[Job]:
            return sorted(reach(graph, graph.get(job, ())), key=self.rank.__getitem__)

        # By `after` alone; then by `after` and lineage together. Each is in dependency order.
        self.ancestors = cache(lambda job: in_order(self.listed, job))
        self.all_upstream = cache(lambda job: in_order(self.upstream, job))
        self.all_downstream = cache(lambda job: in_order(downstream, job))
