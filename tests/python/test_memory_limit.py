"""A new shape on a warm context, when the address space has run out."""

from python_support import run_python

SOURCE = """
    import resource
    import numpy as np
    import ingot
    from python_support import build

    engine = build('''layers (float[1, 8, h, h] x, float[8, 8, 2, 2] w) => (float[1, 1, 1, 1] y) {
        up = ConvTranspose<strides = [2, 2]>(x, w)
        sums = Conv(up, w)
        y = ReduceMin(sums)
    }''', device="cpu")
    context = engine.create_context(threads=3)
    w = np.ones((8, 8, 2, 2), np.float32)
    context.run({"x": np.ones((1, 8, 4, 4), np.float32), "w": w})
    outcomes = set()
    for side, room in [*((40 + step, 4096 * step) for step in range(20)), (700, 0), (701, 1 << 26), (702, 1 << 30)]:
        x = np.ones((1, 8, side, side), np.float32)
        with open("/proc/self/statm") as pages:
            used = int(pages.read().split()[0]) * resource.getpagesize()
        unlimited = resource.getrlimit(resource.RLIMIT_AS)
        resource.setrlimit(resource.RLIMIT_AS, (used + room, unlimited[1]))
        try:
            outcome = context.run({"x": x, "w": w})["y"]
        except ingot.Error as error:
            outcome = error
        resource.setrlimit(resource.RLIMIT_AS, unlimited)
        outcomes.add(outcome.code if isinstance(outcome, ingot.Error) else f"all {np.unique(outcome)}")
    print(*sorted(outcomes), sep=", ")
"""


def test_a_run_is_right_or_out_of_memory():
    done = run_python(SOURCE)
    assert (done.returncode, done.stdout) == (0, "all [256.], out_of_memory\n"), done.stderr
