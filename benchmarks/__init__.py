"""Rejoinder beside its peers, in one run. See docs/benchmarks.md."""

import rejoinder  # noqa: F401  (turns telemetry off before any peer is imported)
