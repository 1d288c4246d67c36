"""Where weights come from: the Hugging Face cache, or the operator's folder. Only JSON and safetensors are read."""

import hashlib
import os
import shutil
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from stresscast_domain.errors import UnavailableError

FOLDER_VARIABLE = "STRESSCAST_WEIGHTS_DIR"
CONFIGURATION_FILE = "config.json"
WEIGHTS_FILE = "model.safetensors"
_FILES = (CONFIGURATION_FILE, WEIGHTS_FILE)


@dataclass(frozen=True)
class Checkpoint:
    """One pinned revision of a model's weights on Hugging Face."""

    name: str  # also its subfolder in the operator's folder
    repository: str
    revision: str
    sha256: str  # of the weights at that revision
    branch: str = "main"


@dataclass(frozen=True)
class LocalCopy:
    """The folder that holds a checkpoint on this machine."""

    checkpoint: Checkpoint
    folder: Path

    @property
    def sha256(self) -> str:
        """The digest of the weights, which are read again only once they have changed."""
        weights = self.folder / WEIGHTS_FILE
        status = weights.stat()
        return _digest(weights, (status.st_ino, status.st_size, status.st_ctime_ns, status.st_mtime_ns))

    @property
    def is_pinned(self) -> bool:
        """Whether these are the pinned revision's weights. The cache names each folder after its revision."""
        return self.folder.name == self.checkpoint.revision or self.sha256 == self.checkpoint.sha256

    def provenance(self) -> dict[str, str]:
        """What a result records about these weights."""
        return {
            "repository": self.checkpoint.repository,
            "revision": self.checkpoint.revision if self.is_pinned else "not the pinned one",
            "weights_sha256": self.sha256,
        }


def find(checkpoint: Checkpoint) -> LocalCopy | None:
    """The copy on this machine, if there is one. It needs no network."""
    if root := _operators_folder():
        return _complete(checkpoint, root / checkpoint.name)
    return _in_cache(checkpoint)


def obtain(checkpoint: Checkpoint) -> LocalCopy | None:
    """Like `find`, but a missing copy is downloaded, unless the operator's folder is the only source."""
    return find(checkpoint) or (None if _operators_folder() else download(checkpoint))


def download(checkpoint: Checkpoint) -> LocalCopy:
    """Fetch the checkpoint, and copy it into the operator's folder if one is named and lacks it."""
    if copy := find(checkpoint):
        return copy
    copy = _in_cache(checkpoint) or _from_hub(checkpoint)
    if not (root := _operators_folder()):
        return copy
    folder = root / checkpoint.name
    folder.mkdir(parents=True, exist_ok=True)
    for name in _FILES:
        # Renamed once whole, so that an interrupted copy is never taken for a checkpoint.
        shutil.copyfile(copy.folder / name, folder / f"{name}.part").replace(folder / name)
    return LocalCopy(checkpoint, folder)


@cache
def _digest(path: Path, _version: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _operators_folder() -> Path | None:
    return Path(named).expanduser() if (named := os.environ.get(FOLDER_VARIABLE)) else None


def _complete(checkpoint: Checkpoint, folder: Path) -> LocalCopy | None:
    return LocalCopy(checkpoint, folder) if all((folder / name).is_file() for name in _FILES) else None


def _in_cache(checkpoint: Checkpoint) -> LocalCopy | None:
    """Any revision in the cache will do whose weights are the pinned ones, byte for byte."""
    from huggingface_hub import constants

    snapshots = Path(constants.HF_HUB_CACHE) / f"models--{checkpoint.repository.replace('/', '--')}" / "snapshots"
    folders = (snapshots / checkpoint.revision, *sorted(snapshots.glob("*")))
    return next((copy for folder in folders if (copy := _complete(checkpoint, folder)) and copy.is_pinned), None)


def _from_hub(checkpoint: Checkpoint) -> LocalCopy:
    """Mirrors often hold only a branch's head, which is accepted if its weights are the pinned ones."""
    from huggingface_hub import hf_hub_download

    failure = None
    for revision in (checkpoint.revision, checkpoint.branch):
        try:
            paths = [hf_hub_download(checkpoint.repository, name, revision=revision) for name in _FILES]
        except Exception as error:  # The hub's client passes on its transports' own errors, which share no base.
            failure = error
        else:
            if (copy := LocalCopy(checkpoint, Path(paths[-1]).parent)).is_pinned:
                return copy
    raise UnavailableError(
        f"{checkpoint.repository} at revision {checkpoint.revision[:12]} could not be downloaded from Hugging Face."
    ) from failure
