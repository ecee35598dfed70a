"""Speed beside the peers. Each of these modules defines `run(data, quick) -> list[Row]`."""

BENCHMARKS = ("swarm", "swarm_step", "search", "refine", "sweep")
