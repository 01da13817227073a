"""The command line with the fence taken out of commits, to show that the chaos runs would notice."""

from freshrec_workers.cli.main import main
from freshrec_workers.store import commit

FENCE = "if tokens[n] ~= old then return false end"

if __name__ == "__main__":
    assert FENCE in commit._COMMIT
    commit._COMMIT = commit._COMMIT.replace(FENCE, "")
    commit.ShardLease.intact = lambda self, tokens: True
    main()
