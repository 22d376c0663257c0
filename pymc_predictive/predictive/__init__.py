"""The labelled ``Predictive``, and the ways to build one."""
