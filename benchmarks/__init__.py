"""Side-by-side measurements. `python -m benchmarks [NAME ...]` runs the `bench_NAME` modules."""
