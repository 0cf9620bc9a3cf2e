"""Import this first, to import from tools/ in a script that runs from bench/."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "tools"))
