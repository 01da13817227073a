"""Chromium and Node, from the PATH or else fetched once. `python -m tests.browser` lints the page."""

import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

from freshrec_workers.local.programs import _cached, _from_conda

ROOT = Path(__file__).parents[1]
_OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]


def node_environment():
    """An environment with `node` and `npm` on its PATH."""
    if shutil.which("node") and shutil.which("npm"):
        return dict(os.environ)
    folder = _from_conda("node-22", "Node.js", "nodejs 22.*") / "bin"
    return os.environ | {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}


def launch(playwright):
    chromium = playwright.chromium
    for name in ("chromium", "google-chrome", "chromium-browser"):
        if found := shutil.which(name):
            return chromium.launch(executable_path=found, args=_OFFLINE)
    if sys.platform == "linux" and platform.freedesktop_os_release()["ID"] == "debian":
        folder = _cached("chromium", _unpack_debians)
        libraries = [*folder.glob("usr/lib/*-linux-*"), *folder.glob("lib/*-linux-*")]
        libraries += folder.glob("usr/lib/*-linux-*/pulseaudio")
        env = os.environ | {"LD_LIBRARY_PATH": os.pathsep.join(map(str, libraries))}
        env |= {"XDG_DATA_HOME": str(folder / "usr/share")}  # For its fonts.
        env |= {"FONTCONFIG_PATH": f"/etc/fonts{os.pathsep}{folder / 'etc/fonts'}"}
        return chromium.launch(executable_path=folder / "usr/lib/chromium/chromium", args=_OFFLINE, env=env)
    subprocess.run([sys.executable, "-m", "playwright", "install", "--only-shell", "chromium"], check=True)
    return chromium.launch(args=_OFFLINE)


def _unpack_debians(folder):
    """Debian's Chromium, with those of its libraries that this machine lacks. It needs no root."""
    (folder / "lists/partial").mkdir(parents=True)

    def apt(*arguments):
        private = [
            f"-oDir::State::Lists={folder / 'lists'}",
            f"-oDir::Cache={folder}",
            "-oDebug::NoLocking=1",
        ]
        return subprocess.check_output(["apt-get", *private, *arguments], cwd=folder, text=True)

    apt("update")
    wanted = ["chromium", "chromium-common", "fonts-dejavu-core"]
    plan = apt("install", "--simulate", "--no-install-recommends", *wanted)
    apt("download", *{*wanted, *re.findall(r"^Inst (\S+)", plan, re.MULTILINE)})
    for package in folder.glob("*.deb"):
        subprocess.run(["dpkg", "--extract", package, folder], check=True)
        package.unlink()


if __name__ == "__main__":
    installed = ROOT / "node_modules/.package-lock.json"
    stale = not installed.exists() or installed.stat().st_mtime < (ROOT / "package-lock.json").stat().st_mtime
    for command in [["ci", "--silent"]] * stale + [["run", "--silent", *(sys.argv[1:] or ["lint"])]]:
        if status := subprocess.call(["npm", *command], cwd=ROOT, env=node_environment()):
            sys.exit(status)
