"""A small file system that only this test's processes see, and that it can fill."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path


class Disk:
    """`launcher` runs a command that finds it at `folder`, and this process finds it at `path`.

    Where no namespace may be made, `refusal` says why, and it is the plain folder.
    """

    def __init__(self, folder, megabytes):
        folder.mkdir(mode=0o700)
        script = f'mount -t tmpfs -o size={megabytes}m,mode=700 tmpfs "$0" && echo && exec cat'
        self.holder = subprocess.Popen(
            ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", script, folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.folder, self.path, self.launcher, self.refusal = folder, folder, (), None
        if self.holder.stdout.readline():
            self.path = Path(f"/proc/{self.holder.pid}/root{folder}")
            self.launcher = ("nsenter", f"--target={self.holder.pid}", "--user", "--mount", "--preserve-credentials")
        else:
            self.refusal = self.holder.stderr.read().strip()

    @property
    def has_room(self):
        return not (self.path / "ballast").exists()

    def free_bytes(self):
        room = os.statvfs(self.path)
        return room.f_bavail * room.f_frsize

    def fill(self, spare=0):
        """Takes all that is free, but for `spare` bytes."""
        with open(self.path / "ballast", "ab") as ballast, contextlib.suppress(OSError):
            os.posix_fallocate(ballast.fileno(), ballast.tell(), self.free_bytes() - spare)

    def spare(self, count):
        os.truncate(self.path / "ballast", (self.path / "ballast").stat().st_size - count)

    def fill_with_files(self):
        """Files can still grow, but no file or folder can be made. On ext4, a folder fails for want of bytes too."""
        room = os.statvfs(self.path)
        self.allow_files(room.f_files - room.f_ffree)

    def allow_files(self, count):
        subprocess.run(
            [*self.launcher, "mount", "-o", f"remount,nr_inodes={count}", "--options-mode=ignore", self.folder],
            check=True,
        )

    def make_room(self):
        (self.path / "ballast").unlink(missing_ok=True)
        self.allow_files(10_000_000)

    def save_database(self):
        """Beside the folder, where it outlasts the disk."""
        for file in self.path.glob("chital.db*"):
            shutil.copy(file, self.folder.parent)
        return self.folder.parent / "chital.db"

    def remove(self):
        self.holder.communicate()
