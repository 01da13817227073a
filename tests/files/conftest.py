import pytest

from freshrec.settings import Settings
from freshrec_workers.files.database import scratch_database
from freshrec_workers.files.options import FileOptions
from freshrec_workers.files.reader import read_files


@pytest.fixture
def saved(tmp_path):
    def save(content, name="ratings.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def read(saved):
    """Reads a path, text or bytes, and gives the rows in file order with the summary."""

    def read(content, columns="usr, item, rating, ts", settings=None, **flags):
        options = FileOptions(**flags, settings=Settings(**settings or {}))
        with scratch_database() as db:
            given = saved(content) if isinstance(content, str | bytes) else content
            [summary] = read_files(db, given, None, options).summaries
            return db.execute(f"select {columns} from ratings order by n, item").fetchall(), summary

    return read
