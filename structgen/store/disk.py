"""The disk under the store."""

from contextlib import suppress
from pathlib import Path

_RESERVE_BYTES = 1 << 20
_NETWORK = ("nfs", "cifs", "smb", "afp", "webdav", "9p", "fuse", "ceph", "lustre", "gpfs", "beegfs", "gluster", "afs")


def is_remote(folder: Path) -> bool:
    """Whether other machines may see this folder too."""
    import psutil

    folder = folder.resolve()
    mounts = [one for one in psutil.disk_partitions(all=True) if folder.is_relative_to(one.mountpoint)]
    nearest = max(reversed(mounts), key=lambda one: len(one.mountpoint), default=None)
    if nearest is None:
        return folder.drive.startswith("\\\\")  # a Windows share that has no letter
    return nearest.fstype.startswith(_NETWORK) or "remote" in nearest.opts.split(",")


class Reserve:
    """A file that holds a little room, since even reading a store or deleting from it takes some."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "reserve"

    def hold(self) -> None:
        with suppress(OSError):
            if not self._path.exists() or self._path.stat().st_size < _RESERVE_BYTES:
                self._path.write_bytes(bytes(_RESERVE_BYTES))

    def give_up(self) -> None:
        with suppress(OSError):
            self._path.unlink()
