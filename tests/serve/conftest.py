import shutil
import tempfile
from pathlib import Path

import pytest
from serving import Site


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with tempfile.TemporaryDirectory(prefix="ray", dir="/tmp") as ray_folder:  # Its sockets need a short path.
        site = Site(tmp_path_factory.mktemp("site"), ray_folder)
        yield site
        for program in site.programs:
            program.kill()
        for logs in Path(ray_folder).glob("ray/session_2*/logs"):  # To look into a failure.
            shutil.copytree(logs, site.folder / logs.parent.name)
