"""A model store in S3 or another object store. A local folder mirrors what has been used of it."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from model_store.bundle import MANIFEST
from model_store.errors import BundleError


class Remote:
    def __init__(self, url: str, mirror: Path) -> None:
        from pyarrow import fs

        self._fs, self._mirror, self.shown = fs, mirror, url.partition("?")[0].rpartition("@")[2]
        with self._reaching():
            self._files, self._root = fs.FileSystem.from_uri(url)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, NotImplementedError) as error:
            cause = "use a folder, s3:// or gs://" if isinstance(error, ValueError) else str(error)
            raise BundleError(f"cannot use the model store {self.shown}: {cause}") from error

    def _path(self, local: Path) -> str:
        return f"{self._root.rstrip('/')}/{local.relative_to(self._mirror).as_posix()}"

    def pull_file(self, local: Path) -> None:
        with self._reaching():
            try:
                with self._files.open_input_stream(self._path(local), compression=None) as stream:
                    content = stream.read()
            except FileNotFoundError:
                local.unlink(missing_ok=True)
                return
            local.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=local.parent, prefix=".", delete=False) as file:
                file.write(content)
            Path(file.name).replace(local)

    def pull_folder(self, local: Path) -> None:
        """Bring a bundle, which never changes. Its manifest comes last, to show it is whole."""
        if not (local / MANIFEST).exists():
            for name in sorted(self.children(local), key=MANIFEST.__eq__):
                self.pull_file(local / name)

    def children(self, local: Path) -> list[str]:
        with self._reaching():
            selector = self._fs.FileSelector(self._path(local), allow_not_found=True)
            return [each.base_name for each in self._files.get_file_info(selector)]

    def push(self, *local: Path) -> None:
        with self._reaching():
            for path in sorted(local, key=lambda path: path.name == MANIFEST):
                if self._files.type_name not in ("s3", "gcs"):
                    self._files.create_dir(self._path(path.parent))
                with self._files.open_output_stream(self._path(path), compression=None) as stream:
                    stream.write(path.read_bytes())

    def check(self) -> None:
        """A bucket that does not exist must not pass for an empty store."""
        with self._reaching():
            bucket = self._root.partition("/")[0] or self._root
            if self._files.get_file_info(bucket).type == self._fs.FileType.NotFound:
                raise FileNotFoundError(f"{bucket} does not exist")
