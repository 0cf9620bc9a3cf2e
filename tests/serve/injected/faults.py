"""Ray's workers load this in the tests. Files in the folder FAULTS then steer each inference.

hold        runs wait while it exists, and each process that does so leaves waiting-PID
lost-PID    runs in that process fail as they do on a GPU that has fallen off the bus
served-PID  is left by a run whose input "x" ends in -7, as no warm-up does
"""

import os
import time
from pathlib import Path

import ingot

FOLDER = Path(os.environ["FAULTS"])
real_run = ingot.Context.run


def run(self, inputs):
    while (FOLDER / "hold").exists():
        (FOLDER / f"waiting-{os.getpid()}").touch()
        time.sleep(0.05)
    if (FOLDER / f"lost-{os.getpid()}").exists():
        raise ingot.Error(ingot.ErrorCode.device_failure, "cuStreamSynchronize: unspecified launch failure")
    if "x" in inputs and inputs["x"].flat[-1:].tolist() == [-7]:
        (FOLDER / f"served-{os.getpid()}").touch()
    return real_run(self, inputs)


ingot.Context.run = run
