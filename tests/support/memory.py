"""A cap on memory, under which a runaway allocation fails at once."""

import resource
from contextlib import contextmanager

import psutil


@contextmanager
def capped(spare_bytes):
    limits = resource.getrlimit(resource.RLIMIT_AS)
    cap = psutil.Process().memory_info().vms + spare_bytes
    resource.setrlimit(resource.RLIMIT_AS, (cap, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)
