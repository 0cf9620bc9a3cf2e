"""node.py CPUS [HEAD]: runs a node of a Ray cluster on loopback until it is killed. Without HEAD it is the head.

`ray start` would insist on an address that other machines can reach, and its head would call cloud services.
"""

import signal
import sys

from ingot.serve import _loopback

_loopback.confine_process()

from ingot.serve._node import start_node  # noqa: E402

head = sys.argv[2] if sys.argv[2:] else None
gpus = 1 if head else 0  # Ray only counts them.
node = start_node(gcs_address=head, num_cpus=int(sys.argv[1]), num_gpus=gpus, include_log_monitor=False)
print(f"joined {node.gcs_address}.", flush=True)
signal.pause()
