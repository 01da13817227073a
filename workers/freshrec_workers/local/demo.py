"""The steps of the demo, on a stack that is thrown away afterwards."""

import tempfile
import threading
import time
import webbrowser
from collections.abc import Iterator
from concurrent import futures
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from freshrec import Producer, Reader, TopList
from freshrec.errors import FreshrecError
from freshrec.settings import Settings
from freshrec.stack import StackRecord, write_private
from freshrec_workers.local.guards import interruptible, uninterrupted
from freshrec_workers.local.stack import LocalStack, page_link
from freshrec_workers.store import waiting
from freshrec_workers.store.reading import open_store, sample_users, titles
from freshrec_workers.store.users import log_lengths, stored_user

SHOWN = 8
SHORT_HISTORY = 5
CHANGE_SECONDS = 60


@dataclass
class Change:
    """One user's list before and after one event."""

    user: str
    history: list[tuple[str, float | None]]
    item: str
    rating: float | None
    before: TopList
    after: TopList
    milliseconds: float
    titles: dict[str, str]


@contextmanager
def throwaway_stack(settings: Settings) -> Iterator[LocalStack]:
    """A stack that is not started yet. However the block ends, no process or file of it remains."""
    with interruptible(), tempfile.TemporaryDirectory(prefix="freshrec-demo-") as home:
        stack = LocalStack(settings.replace(home=Path(home), http_port=0))
        try:
            yield stack
        finally:
            with uninterrupted():
                for process in reversed(stack.processes):
                    process.kill()


def wait_for_lists(stack: LocalStack) -> None:
    """Wait until every list is out, or fail as soon as a process of the stack has died."""
    done: futures.Future[None] = futures.Future()

    def wait() -> None:
        try:
            waiting.wait(stack.settings, idle=True)
            done.set_result(None)
        except Exception as error:
            done.set_exception(error)

    threading.Thread(target=wait, daemon=True).start()
    while futures.wait([done], 0.1).not_done:
        for process in stack.processes:
            process.require_running()
    done.result()


def open_page(stack: LocalStack, in_browser: bool) -> str:
    """Return the link to the stack's web page."""
    record = StackRecord.read(stack.home)
    assert record
    link = page_link(record)
    if in_browser:
        # Other accounts can read a browser's command line, so the key goes through a private file.
        redirect = stack.home / "open.html"
        write_private(redirect, f'<meta http-equiv="refresh" content="0;url={link}">'.encode())
        threading.Thread(target=webbrowser.open, args=[redirect.as_uri()], daemon=True).start()
    return link


def light_user(settings: Settings) -> str:
    """A user with a short history, in whose list a single rating shows."""
    with open_store(settings) as store:
        users = sample_users(store, 1000)
        facts = log_lengths(store, users)
    if not users:
        raise FreshrecError("the file leaves no user with a rating; give one with ratings or interactions")
    return min(users, key=lambda user: (abs(facts[user] - SHORT_HISTORY), user))


def like(settings: Settings, user: str, item: str | None, rating: float | None) -> Change:
    """Have the user like an item, by default a popular one that their list does not show, and time it."""
    with open_store(settings) as store, Reader(settings) as reader, Producer(settings) as producer:
        stored, before = stored_user(store, user), reader.top(user)
        history: dict[str, float | None] = {}
        if stored:
            history = {**stored.ratings, **{i: None for i in stored.interactions if i not in stored.ratings}}
        unseen = [item for item in reader.popular().items + before.items if item not in history]
        if not unseen:
            raise FreshrecError(f"user {user} has seen every item; give a file with more users and items")
        item = item or next((item for item in unseen if item not in before.items[:SHOWN]), unseen[-1])

        logged, began = log_lengths(store, [user]), time.perf_counter()
        producer.rate(user, item, rating)
        # A background refresh can write the list too, so the event must be stored before a new list counts.
        while log_lengths(store, [user]) == logged or (after := reader.top(user)).updated == before.updated:
            if time.perf_counter() - began > CHANGE_SECONDS:
                raise FreshrecError(f"no new list came within {CHANGE_SECONDS} s; is the machine overloaded?")
            time.sleep(0.0005)
        milliseconds = (time.perf_counter() - began) * 1000

        named = [item, *history, *before.items, *after.items]
        known = titles(store, named)
    return Change(user, list(history.items()), item, rating, before, after, milliseconds, known)
