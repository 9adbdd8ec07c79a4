"""What the end-to-end tests and the benchmarks share. Fixtures are in tests/conftest.py."""
