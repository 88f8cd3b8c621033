"""Download published weights once, and say why if that fails."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fusionpipe.errors import InputError
from fusionpipe.networks.catalogue import TORCHVISION

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
LONGEST_WAIT = 86_400  # seconds. Users of a mirror may set years, but httpcore2 2.19 overflows beyond 24 days.


class MissingWeights(InputError):
    """A network's weights cannot be had. The message gives the fix."""


@contextmanager
def downloading(what: str, instead: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # each HTTP client has its own family of errors
        raise MissingWeights(
            f"The weights of {what} could not be downloaded: {_diagnosis(error)}, "
            f"or fetch them elsewhere and {instead}."
        ) from None


def _diagnosis(error: Exception) -> str:
    """Give the cause of a failed download, and its fix. A server that answered is no fault of the connection."""
    from huggingface_hub.errors import GatedRepoError, HfHubHTTPError, OfflineModeIsEnabled

    if isinstance(error, GatedRepoError):
        return "their repository is gated. Accept its terms on its Hugging Face page and run `hf auth login`"
    if isinstance(error, OfflineModeIsEnabled):
        return "HF_HUB_OFFLINE is set. Unset it"
    if isinstance(error, HfHubHTTPError):
        status = error.response.status_code
        fix = "Try again later" if status == 429 or status >= 500 else "Check the name, and your `hf auth login`"
        return f"the hub answered with status {status}. {fix}"
    cause = str(error).strip().partition("\n")[0][:120] or type(error).__name__
    return f"{cause.rstrip('.')}. Check the connection (HF_HUB_ETAG_TIMEOUT gives a slow one more seconds)"


def from_hub(repository: str, *files: str, revision: str | None = None) -> Path | None:
    """Return the first of these files that the repository has. One that was downloaded before needs no connection."""
    from huggingface_hub import constants, get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError

    for file in files:
        if isinstance(cached := try_to_load_from_cache(repository, file, revision=revision), str):
            return Path(cached)
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, LONGEST_WAIT)  # it overrides any argument
    for file in files:
        try:  # This fails once, where a download would retry for minutes.
            get_hf_file_metadata(hf_hub_url(repository, file, revision=revision), timeout=constants.HF_HUB_ETAG_TIMEOUT)
        except EntryNotFoundError:
            continue
        return Path(hf_hub_download(repository, file, revision=revision))
    return None


def from_torchvision(name: str) -> Path:
    from urllib.request import urlopen

    import torch
    import torchvision
    from huggingface_hub import constants

    url = getattr(torchvision.models, TORCHVISION[name]).DEFAULT.url
    path = Path(torch.hub.get_dir(), "checkpoints", url.rpartition("/")[2])
    if not path.exists():
        urlopen(url, timeout=constants.HF_HUB_ETAG_TIMEOUT).close()  # torch's download has no time limit
        path.parent.mkdir(parents=True, exist_ok=True)
        torch.hub.download_url_to_file(url, str(path), hash_prefix=path.stem.rpartition("-")[2])
    return path
