"""Ingot in one process with PyTorch, which brings its own cuDNN, cuBLAS, oneDNN and OpenMP. INGOT_DEVICE says where."""

import os
import subprocess
import sys
from pathlib import Path

HOST = """import ctypes, os, sys

def use_ingot():
    function = ctypes.CDLL(sys.argv[1]).use_ingot
    function.restype = ctypes.c_float
    results.add(function(True))

def use_pytorch():
    import torch

    device = os.environ.get("INGOT_DEVICE", "cpu")
    ones = torch.ones(8, 8, 5, 5, device=device)
    assert (torch.nn.functional.conv2d(ones, ones) == 200).all() and (ones @ ones == 5).all()

results = set()
for name in sys.argv[2:]:
    globals()["use_" + name]()
print(results)"""


def test_either_may_start_first():
    library = Path(os.environ["INGOT"]).with_name("libusing_library.so")
    orders = [["ingot"], ["ingot", "pytorch"] * 2, ["pytorch", "ingot"] * 2]
    hosts = [
        subprocess.Popen([sys.executable, "-c", HOST, library, *order], stdout=subprocess.PIPE) for order in orders
    ]
    alone, *beside = (float(host.communicate(timeout=300)[0].strip(b"{}\n")) for host in hosts)
    assert [host.returncode for host in hosts] == [0, 0, 0]
    assert all(abs(result - alone) < 1e-4 for result in beside)
