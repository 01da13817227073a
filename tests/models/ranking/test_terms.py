"""Words in any language, and the inverted index against plain dicts."""

import numpy as np
import pytest

from freshrec_workers.data.arrays import indices
from freshrec_workers.data.table import Table
from freshrec_workers.models.ranking.term_index import MOST_TERMS, TermIndex
from freshrec_workers.models.ranking.tokens import tokens


@pytest.mark.parametrize(
    ("one", "other", "shared"),
    [
        ("Silver NECKLACES", "necklace, gold", ["neckla"]),
        ("Größe XL", "GRÖSSE S", ["grösse"]),
        ("cafe\u0301 noir", "Café crème", ["café"]),
        ("Зелёный чай", "чёрный ЧАЙ", ["чай"]),
        ("有機緑茶", "緑茶セット", ["緑茶"]),
        ("हरी चाय", "काली चाय", ["चाय"]),
        ("sku 12345678", "12345699", []),
    ],
)
def test_titles_share_their_common_words(one, other, shared):
    assert [token for token in tokens(one) if token in tokens(other)] == shared


def test_the_index_follows_changes_and_its_memory_levels_off():
    rng, items, want = np.random.default_rng(0), Table(), {}
    items.add([str(n) for n in range(30)])
    index = TermIndex(items, "test")
    for turn in range(300):
        changed = rng.choice(30, rng.integers(1, 6), replace=False)
        terms = [[str(turn + n) for n in rng.permutation(40)[: rng.choice([0, 2, 5, 40])]] for _ in changed]
        index.put(indices(changed), terms)
        for item, its_terms in zip(changed.tolist(), terms, strict=True):
            if want.get(item) != its_terms[:MOST_TERMS]:
                want.pop(item, None)
                want[item] = its_terms[:MOST_TERMS]

        (spans, pool, counted, *_), names = index.arrays, index.vocabulary.ids
        assert {item: [names[term] for term in pool["term"][slice(*spans[item])]] for item in want} == want
        assert set(index.vocabulary.index) == {term for its_terms in want.values() for term in its_terms}
        assert index.items == sum(map(bool, want.values()))
        for name, term in index.vocabulary.index.items() if turn % 10 == 0 else ():
            at, chain = counted[term]["newest"], []
            while at:
                chain, at = [*chain, pool[at]["item"]], pool[at]["older"]
            carriers = [item for item in reversed(want) if name in want[item]]
            assert [item for item in chain if item >= 0] == carriers
            assert counted[term]["carriers"] == len(carriers)
    assert len(index.vocabulary) < 150 and len(pool) < 2 * 30 * MOST_TERMS
