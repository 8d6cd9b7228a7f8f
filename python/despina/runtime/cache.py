"""Triton's folders of files, in which libraries keep their own. Despina's cache is separate."""

from __future__ import annotations

import json
import os
import tempfile
from pathlib import Path

from .. import knobs

__all__ = ["CacheManager", "FileCacheManager", "get_cache_manager"]


class FileCacheManager:
    """The folder for one key, under `knobs.cache.dir`."""

    def __init__(self, key: str, override: bool = False, dump: bool = False) -> None:
        self.key = key
        self.cache_dir = os.path.join(knobs.cache.dir, key)
        self.lock_path = self._make_path("lock")
        os.makedirs(self.cache_dir, exist_ok=True)

    def _make_path(self, filename: str) -> str:
        return os.path.join(self.cache_dir, filename)

    def has_file(self, filename: str) -> bool:
        return os.path.exists(self._make_path(filename))

    def get_file(self, filename: str) -> str | None:
        return self._make_path(filename) if self.has_file(filename) else None

    def put(self, data: object, filename: str, binary: bool = True) -> str:
        """Writes a file so that no reader sees part of it, and returns its path."""
        with tempfile.TemporaryDirectory(dir=self.cache_dir) as folder:
            draft = Path(folder, "draft")
            draft.write_bytes(data if isinstance(data, bytes) else str(data).encode())
            return str(draft.replace(self._make_path(filename)))

    def get_group(self, filename: str) -> dict[str, str] | None:
        path = self.get_file(f"__grp__{filename}")
        return json.loads(Path(path).read_bytes())["child_paths"] if path else None

    def put_group(self, filename: str, group: dict[str, str]) -> str:
        return self.put(json.dumps({"child_paths": group}), f"__grp__{filename}")


CacheManager = get_cache_manager = FileCacheManager
