"""Downloading a model's files from the Hugging Face hub."""

from pathlib import Path

import huggingface_hub
from huggingface_hub import errors

from envwrap.embed.published import HubFile


def download(file: HubFile, remedy: str) -> Path:
    """Return the path of a file of the hub, or raise an OSError whose message ends with `remedy`.

    A copy in the hub's cache is used as it is, so that runs need no network and weights never change.
    """
    if isinstance(cached := huggingface_hub.try_to_load_from_cache(*file), str):
        return Path(cached)
    try:
        # This fails at once, where a download would log half a minute of retries.
        huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(*file))
        return Path(huggingface_hub.hf_hub_download(*file))
    except Exception as error:  # the hub's own errors, its HTTP library's, and the disk's
        if isinstance(error, errors.GatedRepoError):
            reason = "it is gated, so accept its terms there and run `hf auth login`"
        else:
            reason = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".")
        raise OSError(
            f"Could not get {file.name} from the Hugging Face repository {file.repository} "
            f"({reason or type(error).__name__}). {remedy}"
        ) from error
