"""What a build meets on a real machine: links, other builds, damaged caches, and a file system that it cannot write."""

import resource
import subprocess
from pathlib import Path

import numpy as np
import pytest

from process import run

RIGHT = "[5, 0, 9, 12, 5, 18]"


@pytest.mark.parametrize("is_dangling", [False, True])
def test_an_engine_is_written_through_a_link(ingot, dense, is_dangling):
    Path("store").mkdir()
    Path("store/latest").symlink_to("v1.ingot")
    Path("a.ingot").symlink_to("store/latest")
    if not is_dangling:
        Path("store/v1.ingot").write_text("older")
    ingot("build", dense, "-o", "a.ingot", "--time-limit", 0)
    assert Path("a.ingot").is_symlink() and Path("store/latest").is_symlink()
    assert RIGHT in ingot("run", "store/v1.ingot", "-i", "x.npy").stdout


def test_a_loop_of_links_is_refused(ingot, dense):
    Path("a.ingot").symlink_to("a.ingot")
    assert "symbolic links" in ingot.refusal("build", dense, "-o", "a.ingot")


def test_builds_share_a_cache_and_get_over_its_damage(ingot, dense, each_device):
    command = ["build", dense, "--timing-cache", "timings", "-o"]
    builds = [subprocess.Popen([ingot.path, *command, name]) for name in "ab"]
    assert [build.wait() for build in builds] == [0, 0]
    assert Path("a").read_bytes() == Path("b").read_bytes()
    assert "from the timing cache" in ingot(*command, "a", "--verbose").stderr

    sound = Path("timings").read_bytes()
    Path("timings").write_bytes(sound.replace(b"winner", b"\0inner")[:-3])
    assert "chose" in ingot(*command, "c", "--verbose").stderr
    for name in "bc":
        assert RIGHT in ingot("run", name, "-i", "x.npy").stdout


def test_a_cache_on_a_full_disk_costs_only_time(ingot, dense):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (40, 40))

    command = ["run", dense, "-i", "x.npy", "--timing-cache", "timings"]
    assert RIGHT in ingot(*command, preexec_fn=limit_files).stdout
    assert RIGHT in ingot(*command).stdout
    assert "from the timing cache" in ingot(*command, "--verbose").stderr


def test_it_tunes_and_runs_with_every_file_system_read_only(ingot, dense):
    freeze = 'for point in $(findmnt -rno TARGET); do mount -o remount,bind,ro "$point" 2>/dev/null; done; '
    sealed = ["unshare", "--map-root-user", "--mount", "sh", "-c", freeze + '! touch probe && exec env -i "$@"', "sh"]
    if run(*sealed, "true", status=None).returncode != 0:
        pytest.skip("optional: this needs a mount namespace of its own")
    command = [ingot.path, "run", dense, "-i", "x.npy", "--device", "cpu", "--verbose"]
    done = run(*sealed, *command)
    assert RIGHT in done.stdout, done.stderr
    assert "chose" in done.stderr and "warning" not in done.stderr


def test_narrower_integers_are_widened_with_a_note(ingot, model):
    np.save("x.npy", np.array([-(2**31), 7], ">i4"))
    done = ingot("run", model("negate (int64[2] x) => (int64[2] y) { y = Neg(x) }"), "-i", "x.npy", "-o", ".")
    assert np.load("output_0.npy").tolist() == [2**31, -7]
    assert "converted" in done.stderr
