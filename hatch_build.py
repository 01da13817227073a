"""Puts the web page's libraries in the wheel, at the versions and hashes of package-lock.json.

They come straight from the npm registry, or from the one in NPM_CONFIG_REGISTRY, so no Node is needed.
"""

import base64
import hashlib
import io
import json
import os
import tarfile
from pathlib import Path
from urllib.request import urlopen

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

VENDOR = "workers/freshrec_workers/api/page/vendor"
FILES = {
    "preact": ["dist/preact.mjs", "hooks/dist/hooks.mjs", "LICENSE"],
    "htm": ["dist/htm.mjs", "LICENSE"],
    "uplot": ["dist/uPlot.esm.js", "dist/uPlot.min.css", "LICENSE"],
    "swagger-ui-dist": [
        "swagger-ui-bundle.js",
        "swagger-ui-bundle.js.LICENSE.txt",
        "swagger-ui.css",
        "LICENSE",
        "NOTICE",
    ],
}


class PageLibraries(BuildHookInterface):
    def initialize(self, version: str, build_data: dict) -> None:
        try:
            fetch_libraries(Path(self.root))
        except OSError as error:
            # All but the page works without them, and the page then says how to get them.
            self.app.display_warning(f"The web page's libraries could not be fetched: {error}")
        build_data["artifacts"].append(VENDOR)


def fetch_libraries(root: Path) -> None:
    registry = os.environ.get("NPM_CONFIG_REGISTRY", "https://registry.npmjs.org").rstrip("/")
    locked = json.loads((root / "package-lock.json").read_text())["packages"]
    for name, files in FILES.items():
        package, folder = locked[f"node_modules/{name}"], root / VENDOR / name
        stamp = folder / "integrity"
        if stamp.exists() and stamp.read_text() == package["integrity"]:
            continue
        with urlopen(f"{registry}/{name}/-/{name}-{package['version']}.tgz", timeout=30) as response:
            packed = response.read()
        if f"sha512-{base64.b64encode(hashlib.sha512(packed).digest()).decode()}" != package["integrity"]:
            raise ValueError(f"{name} from the registry does not match its hash in package-lock.json")
        folder.mkdir(parents=True, exist_ok=True)
        with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
            for file in files:
                (folder / Path(file).name).write_bytes(archive.extractfile(f"package/{file}").read())
        stamp.write_text(package["integrity"])
