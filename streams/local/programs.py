"""Java, Maven and Redis: from the PATH if they are recent enough, else from conda-forge."""

import asyncio
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from probbot.errors import ProbbotError
from streams.local.cache import fetch_once


@dataclass(frozen=True)
class Program:
    """An external command and the conda-forge package that provides it."""

    command: str
    min_major_version: int
    package: str
    version_spec: str
    with_dependencies: bool = True

    def ensure_installed(self) -> Path:
        """Return the executable's path, installing the package into the cache if necessary."""
        if executable := self.find_on_path():
            return executable
        return fetch_once(self.package, self._install_package) / "bin" / self.command

    def find_on_path(self) -> Path | None:
        """Return the executable on the PATH, if it runs and has at least `min_major_version`."""
        executable = shutil.which(self.command)
        if executable is None:
            return None
        result = subprocess.run([executable, "--version"], capture_output=True, check=False)
        major_version = re.search(rb"[ =](\d+)", result.stdout)
        if result.returncode != 0 or not major_version:
            return None
        return Path(executable) if int(major_version[1]) >= self.min_major_version else None

    def _install_package(self, prefix: Path) -> None:
        try:
            asyncio.run(self._solve_and_install(prefix))
        except Exception as error:  # rattler's errors share no base class
            reason = " ".join(str(error).rpartition("Caused by:")[2].split())
            raise ProbbotError(
                f"cannot fetch {self.package} from conda-forge ({reason}); check the network,"
                f" or put {self.command} {self.min_major_version} or later on the PATH"
            ) from None

    async def _solve_and_install(self, prefix: Path) -> None:
        import rattler  # Slow to import, and needed on a first run only.

        download_directory = prefix / "downloads"
        records = await rattler.solve(
            ["conda-forge"],
            [f"{self.package} {self.version_spec}"],
            gateway=rattler.Gateway(cache_dir=download_directory),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        if not self.with_dependencies:
            records = [record for record in records if record.name.normalized == self.package]
        await rattler.install(records, prefix, cache_dir=download_directory, show_progress=False)
        shutil.rmtree(download_directory)


JAVA = Program("java", 17, "openjdk", "21.*")
# Maven's dependencies would install a second JDK.
MAVEN = Program("mvn", 3, "maven", "3.*", with_dependencies=False)
REDIS = Program("redis-server", 7, "redis-server", "8.*")
