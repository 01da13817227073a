"""Splits text in any language into the terms by which items are compared."""

import unicodedata

import regex

_MOST_CHARACTERS = 1000
_STEM = 6  # Words that share this many first letters count as one: a stemmer for every language.

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_RUNS = regex.compile(rf"({_UNSPACED}+)|([[\p{{L}}\p{{M}}\p{{N}}]--{_UNSPACED}]+)", regex.V1)


def tokens(text: str) -> list[str]:
    """The distinct terms, in order. Scripts with no spaces give each pair of characters.

    >>> tokens("Necklaces, 2 NECKLACE; 緑茶葉")
    ['neckla', '2', '緑茶', '茶葉']
    """
    found = []
    for unspaced, word in _RUNS.findall(unicodedata.normalize("NFKC", text[:_MOST_CHARACTERS]).casefold()):
        if word:
            found.append(word[:_STEM] if word.isalpha() else word)
        else:
            found += [unspaced[at : at + 2] for at in range(max(len(unspaced) - 1, 1))]
    return list(dict.fromkeys(found))
