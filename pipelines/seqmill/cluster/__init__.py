"""Running work on Ray: connecting to it, choosing nodes, tasks and training workers."""

from seqmill.cluster.cluster import Cluster, may_have_several_nodes

__all__ = ["Cluster", "may_have_several_nodes"]
