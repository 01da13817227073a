import subprocess
import sys
from pathlib import Path
from shutil import copytree

import freshrec_workers

CALLEE = "from freshrec_workers.data.kernel import kernel\n@kernel\ndef callee():\n    return {}\n"
CALLER = """
from freshrec_workers.data.callee import callee
from freshrec_workers.data.kernel import kernel
@kernel
def caller():
    return callee()
"""


def test_a_cached_kernel_follows_a_change_to_its_callee(tmp_path, monkeypatch):
    data = copytree(Path(freshrec_workers.__file__).parent / "data", tmp_path / "freshrec_workers/data")
    (data.parent / "__init__.py").touch()
    (data / "caller.py").write_text(CALLER)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    for value in (1, 22):
        (data / "callee.py").write_text(CALLEE.format(value))
        script = "from freshrec_workers.data.caller import caller; print(caller())"
        assert int(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)) == value
    assert list((tmp_path / "cache").rglob("caller*.nbi"))


def test_kernels_still_run_where_their_cache_cannot_be_written(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "file/cache"))
    script = "from freshrec_workers.data.entries import repeats_of; print(repeats_of(4.0))"
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (ran.stdout, "set NUMBA_CACHE_DIR" in ran.stderr, "Traceback" in ran.stderr) == (
        "1\n",
        True,
        False,
    )
