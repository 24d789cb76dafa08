"""Fake engines, backends, vocabularies and clocks, for both the tests and the benchmarks."""
