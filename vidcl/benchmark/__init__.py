"""Class-incremental benchmarks: tasks, runs, metrics, sweeps and reports."""
