"""Servers, mocks and guards that the tests and benchmarks run against. All of them listen on loopback only."""
