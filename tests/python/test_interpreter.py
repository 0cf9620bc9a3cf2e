"""Threads, Ctrl-C and exit. INGOT_STRESS=1 repeats each exit 100 times."""

import concurrent.futures
import os
import sys
import threading
import time

import numpy as np
from python_support import DENSE, X, Y, build, model, refused, run_python

import ingot

SLOW = "slow (float[n, n] x) => (float[n, n] y) { y = MatMul(x, x) }"


def test_threads_share_an_engine(dense):
    def work(scale):
        return all(np.array_equal(dense.run({"x": X * scale})["y"][:, 0], [5 * scale, 12 * scale]) for _ in range(200))

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(8)))


def others_ran_during(work, patience=60):
    """With a very long switch interval, another thread runs only if `work` gives up the GIL."""
    gate, ran = threading.Lock(), []
    gate.acquire()
    thread = threading.Thread(target=lambda: ran.append(gate.acquire()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        thread.start()
        gate.release()
        deadline = time.monotonic() + patience
        while not ran and time.monotonic() < deadline:
            work()
        return bool(ran)
    finally:
        sys.setswitchinterval(interval)
        thread.join()


def test_the_gil_is_released_during_work():
    network, engine = ingot.Network.from_bytes(model(SLOW)), build(SLOW)
    x, y, saved = np.ones((512, 512), np.float32), np.ones((512, 512), np.float32), engine.to_bytes()
    context = engine.create_context(threads=1)
    assert not others_ran_during(lambda: None, patience=0.1)
    assert others_ran_during(lambda: context.run({"x": x}, {"y": y}))
    assert others_ran_during(lambda: build(network))
    assert others_ran_during(lambda: ingot.Engine.from_bytes(saved))


def test_a_second_thread_in_a_context_gets_busy(dense):
    context, inside, leave = dense.create_context(), threading.Event(), threading.Event()

    class Slow:
        def __array__(self, dtype=None, copy=None):
            inside.set()
            leave.wait()
            return X

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        first = pool.submit(context.run, {"x": Slow()})
        inside.wait()
        try:
            with refused("busy", "another thread"):
                context.run({"x": X})
        finally:
            leave.set()
        assert first.result()["y"].tolist() == Y


def test_ctrl_c_cancels_a_build():
    """The signal comes while the build is tuning, with no callback of the caller's."""
    done = run_python("""
        import glob, os, signal, threading, time
        import ingot
        from python_support import DENSE, X, Y, build

        signal.signal(signal.SIGINT, signal.default_int_handler)

        def workers():
            parents = []
            for stat in glob.glob("/proc/[0-9]*/stat"):
                try:
                    parents.append(int(open(stat).read().rpartition(")")[2].split()[1]))
                except (OSError, IndexError):
                    pass
            return parents.count(os.getpid())

        def interrupt():
            while not workers():
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGINT)

        network, phases = ingot.Network(), []
        for size in range(2000, 2400):
            network.add_input(f"x{size}", "float32", [size, size])
            network.add_node("MatMul", [f"x{size}"] * 2, f"y{size}")
            network.mark_output(f"y{size}")
        threading.Thread(target=interrupt, daemon=True).start()
        try:
            ingot.build(network, timing_cache="")
        except KeyboardInterrupt:
            print("cancelled", workers(), build(DENSE).run({"x": X})["y"].tolist() == Y)
    """)
    assert (done.stdout, done.stderr) == ("cancelled 0 True\n", "")


EXITING = """
    import atexit, sys, threading, time
    import numpy as np

    atexit.register(lambda: print(engine.run({"x": x})["y"].tolist()))  # It runs after Ingot's own handler.

    import ingot

    class Copy(ingot.Plugin):
        domain, name = "test", "Copy"
        def outputs(self, inputs):
            return inputs
        def cpu(self, inputs, outputs):
            time.sleep(0.001)
            outputs[0][:] = inputs[0]

    def forever(work):
        started = threading.Event()
        def loop():
            while True:
                work()
                started.set()
        threading.Thread(target=loop, daemon=True).start()
        started.wait()

    x = np.array([[1, 1], [0, 3]], np.float32)
    engine = ingot.build("dense.onnx", time_limit=0)
    context = engine.create_context()
    network = ingot.Network()
    network.mark_output(network.apply(Copy(), network.add_input("x", "float32", [2, 2])))
    plugged = ingot.build(network, time_limit=0)
    forever(lambda: engine.run({"x": x}))
    forever(lambda: context.run({"x": x}))
    forever(lambda: engine.create_context())
    forever(lambda: ingot.build("dense.onnx", time_limit=0, logger=lambda *_: sum(range(1000))))
    forever(lambda: plugged.run({"x": x}))
    sys.exit(7)
"""


def test_the_interpreter_exits_with_live_engines_and_running_threads(tmp_path):
    (tmp_path / "dense.onnx").write_bytes(model(DENSE))
    for _ in range(100 if os.environ.get("INGOT_STRESS") else 5):
        done = run_python(EXITING)
        assert (done.returncode, done.stdout, done.stderr) == (7, f"{np.float32(Y).tolist()}\n", "")
