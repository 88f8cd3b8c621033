import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("FUSIONPIPE_DATA", "data")).resolve()
    if not (folder / "bccd").is_dir():
        pytest.skip("needs the real images under FUSIONPIPE_DATA")
    return folder
