"""Speed beside the peers. Each module with a `run(data, quick) -> list[Row]` is one benchmark."""
