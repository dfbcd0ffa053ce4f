"""`make stress`: bounded load on agents that these tests start, on simulated nodes and loopback."""

from e2e.conftest import agent, make_node, node, outside, scratch  # noqa: F401
