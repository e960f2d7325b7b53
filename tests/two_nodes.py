"""Runs a Ray cluster of two nodes on this machine: prints its address, and ends with its input."""

import sys

if __name__ == "__main__":
    from ray.cluster_utils import Cluster

    from everview._cluster.runtime import on_this_machine_only

    with on_this_machine_only():
        cluster = Cluster()
        for _ in range(2):
            cluster.add_node(include_dashboard=False, include_log_monitor=False)
    print(cluster.address, flush=True)
    sys.stdin.read()
    cluster.shutdown()
