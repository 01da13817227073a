"""Leaves one item out of each late invoice of Online Retail, and looks for it with the rest as `items`.

Invoices are replayed in order. Each of the last fifth is asked about before it is learned, by every method.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np

from benchmarks.datasets import add_data_flag
from benchmarks.figures import Figure
from benchmarks.rig import Rig
from freshrec_workers import Recommender

K, HISTORY = 10, 0.8
OURS, PERSONAL = "`items=` the rest", "the same with `user`, and `exclude_seen=False`"
SIMILAR, COUNTS = "`similar` of the last item", "co-occurrence counts"


class Invoice(NamedTuple):
    user: str
    ts: float
    items: list[str]

    def event(self) -> dict[str, object]:
        return {"user": self.user, "items": self.items, "type": "purchase", "ts": self.ts}


def read_invoices(folder: Path) -> tuple[list[Invoice], list[dict[str, object]]]:
    """The invoices that have a customer, oldest first, and an item event with each first title and price."""
    db = duckdb.connect()
    db.execute(
        """create table lines as select *, row_number() over () as line
        from read_csv(?, types = {'InvoiceNo': 'varchar', 'CustomerID': 'varchar'})
        where Quantity > 0 and try_cast(CustomerID as double) is not null""",
        [str(folder / "online-retail" / "transactions.csv.gz")],
    )
    invoices = db.execute("""select min(CustomerID), epoch(min(InvoiceDate)), list(StockCode order by line)
        from lines group by InvoiceNo order by 2, min(line)""").fetchall()
    items = db.execute("""select StockCode, arg_min(Description, line), arg_min(UnitPrice, line),
        epoch(min(InvoiceDate)) from lines group by 1 order by 4, 1""").fetchall()
    return [Invoice(user, ts, list(dict.fromkeys(bought))) for user, ts, bought in invoices], [
        {"op": "item", "item": item, "title": title, "attributes": {"price": price}, "ts": ts}
        for item, title, price, ts in items
    ]


def hit_rates(folder: Path, seed: int = 0) -> tuple[dict[str, float], int]:
    """For each method, how often the missing item is among its first K; and the number of invoices."""
    invoices, catalogue = read_invoices(folder)
    ids = [str(event["item"]) for event in catalogue]
    numbers, counts = {item: n for n, item in enumerate(ids)}, np.zeros((len(ids), len(ids)), np.int32)
    recommender, late = Recommender(), int(HISTORY * len(invoices))
    recommender.apply(catalogue)
    recommender.apply(invoice.event() for invoice in invoices[:late])
    chance, hits, asked = np.random.default_rng(seed), Counter[str](), 0
    for at, invoice in enumerate(invoices):
        if at >= late and len(invoice.items) > 1:
            rest = list(invoice.items)
            missing = rest.pop(chance.integers(len(rest)))
            together = counts[known := [numbers[item] for item in rest]].sum(axis=0)
            together[known] = -1
            answers = {
                OURS: recommender.recommend(items=rest, k=K),
                PERSONAL: recommender.recommend(invoice.user, items=rest, exclude_seen=False, k=K),
                # What is in the basket is left out here too, and the list is still full.
                SIMILAR: recommender.recommend(items=rest[-1:], exclude=rest, k=K),
            }
            hits.update({name: missing in top.items for name, top in answers.items()})
            hits[COUNTS] += numbers[missing] in np.argpartition(-together, K)[:K]
            asked += 1
        if at >= late:
            recommender.apply([invoice.event()])
        bought = [numbers[item] for item in invoice.items]
        counts[np.ix_(bought, bought)] += 1
    return {name: count / asked for name, count in hits.items()}, asked


def measure(rig: Rig) -> Iterator[Figure]:
    rates, asked = hit_rates(rig.data)
    yield Figure(
        f"The item left out of {asked:,} late invoices of Online Retail is in the first {K}",
        f"{rates[OURS]:.1%}; {rates[PERSONAL]:.1%} with the customer",
        f"{SIMILAR} {rates[SIMILAR]:.1%}; {COUNTS} {rates[COUNTS]:.1%}",
        "more often than both",
        rates[OURS] > max(rates[SIMILAR], rates[COUNTS]),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_flag(parser)
    found, total = hit_rates(parser.parse_args().data)
    print(f"{total:,} invoices", *(f"{rate:6.1%}  {name}" for name, rate in found.items()), sep="\n")
