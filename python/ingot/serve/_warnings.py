"""Carries the engines' warnings from replicas to `ingot serve`, which shows Ray's own logs only with -v."""

import logging
import time
import uuid

from ray.experimental import internal_kv

NAMESPACE = b"ingot-warnings"


def publish(application: str, text: str) -> None:
    """Never raises: a warning may come in the middle of a request, which must still get its answer."""
    key = f"{application}/{time.time_ns()}-{uuid.uuid4()}"
    try:
        internal_kv._internal_kv_put(key.encode(), text.encode(), namespace=NAMESPACE)
    except Exception:
        logging.getLogger("ray.serve").exception("cannot pass a warning to `ingot serve`")


def collect(application: str) -> list[str]:
    """Removes and returns the warnings that have been published, oldest first."""
    texts = []
    for key in sorted(internal_kv._internal_kv_list(f"{application}/".encode(), namespace=NAMESPACE)):
        texts.append(internal_kv._internal_kv_get(key, namespace=NAMESPACE).decode())
        internal_kv._internal_kv_del(key, namespace=NAMESPACE)
    return texts
