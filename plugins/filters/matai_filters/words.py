"""The bag-of-words encoding of free text."""

import math
import re
import sys
import unicodedata
from collections import Counter
from dataclasses import replace
from functools import cache, cached_property, lru_cache
from itertools import chain, pairwise, repeat
from typing import Any, ClassVar, Literal

import numpy as np

import matai
from matai import Floats
from matai.helpers.formatting import format_count
from matai.helpers.preprocessing import make_unique_names

# Scripts that put no spaces between words.
_UNSPACED_SCRIPTS = (
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー]"
)
_ASCII_WORD = re.compile(r"[a-z0-9]+")


@cache
def _compile_patterns() -> tuple[Any, Any]:
    import regex

    letter = rf"[{_UNSPACED_SCRIPTS}&&\p{{L}}]\p{{M}}*"
    spaced_word = rf"[[\p{{L}}\p{{M}}\p{{N}}]--{_UNSPACED_SCRIPTS}]+|\p{{Extended_Pictographic}}"
    word = f"((?:{letter})+)|({spaced_word})"
    return regex.compile(word, regex.VERSION1), regex.compile(letter, regex.VERSION1)


def tokenize_text(text: str) -> list[str]:
    """Return the case-folded words of `text`, or letters and bigrams in an unspaced script."""
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    word_pattern, letter_pattern = _compile_patterns()
    normalized = unicodedata.normalize("NFKC", text).casefold()
    tokens = []
    for unspaced_run, word in word_pattern.findall(normalized):
        if word:
            tokens.append(word)
        else:
            letters = letter_pattern.findall(unspaced_run)
            tokens += letters
            tokens += map("".join, pairwise(letters))
    return tokens


# Cached, because every fold tokenises the same texts.
@lru_cache(1 << 15)
def _count_terms(text: str, max_ngram_length: int) -> tuple[tuple[str, ...], Floats]:
    """Return the distinct n-grams of `text`, and their counts."""
    words = tokenize_text(text)
    counts = Counter(words)
    for length in range(2, max_ngram_length + 1):
        ngrams = zip(*(words[start:] for start in range(length)), strict=False)
        counts.update(map(" ".join, ngrams))
    return tuple(map(sys.intern, counts)), np.array([*counts.values()], np.float64)


def _count_document_terms(
    data: matai.Dataset, name: str, max_ngram_length: int
) -> list[tuple[tuple[str, ...], Floats]]:
    """Apply `_count_terms` to each row of the column `name`. A missing text has no terms."""
    texts = data.get_attribute(name).labels
    return [
        _count_terms("" if math.isnan(code) else texts[int(code)], max_ngram_length)
        for code in data.column(name).tolist()
    ]


class BagOfWordsTransform(matai.Transform):
    """Replaces each text column by a sparse column for each term in its vocabulary.

    `terms` maps a text column's name to its vocabulary. `output_names` and `idf` (inverse document
    frequency) have an element for each term of each column, in that order.
    """

    stored_name = "Vocabulary"
    stored_field_names: ClassVar = {
        "output_names": "names",
        "idf": "rarity",
        "max_ngram_length": "longest",
    }

    terms: dict[str, tuple[str, ...]]
    output_names: tuple[str, ...]
    idf: Floats
    weighting: str
    max_ngram_length: int

    @cached_property
    def _output_attributes(self) -> list[matai.Attribute]:
        return [matai.Attribute(name, version=1) for name in self.output_names]

    def apply(self, data: matai.Dataset) -> matai.Dataset:
        from scipy.sparse import hstack

        counts = hstack([self._build_count_matrix(data, name) for name in self.terms], "csr")
        if self.weighting == "binary":
            counts.data[:] = 1
        elif self.weighting == "tfidf":
            counts.data = np.log2(1 + counts.data) * self.idf[counts.indices]
        return data.ignoring(self.terms).with_matrix(self._output_attributes, counts)

    def _build_count_matrix(self, data: matai.Dataset, name: str) -> Any:
        from scipy.sparse import csr_array

        term_indices = {term: index for index, term in enumerate(self.terms[name])}
        terms, counts = zip(*_count_document_terms(data, name, self.max_ngram_length), strict=True)
        # A term outside the vocabulary has the column index -1.
        columns = np.fromiter(map(term_indices.get, chain(*terms), repeat(-1)), np.int32)
        rows = np.arange(len(data)).repeat([*map(len, terms)])
        in_vocabulary = columns >= 0
        values = np.concatenate(counts)[in_vocabulary]
        coordinates = rows[in_vocabulary], columns[in_vocabulary]
        return csr_array((values, coordinates), shape=(len(data), len(term_indices)))

    def describe(self) -> str:
        sizes = (
            f"{format_count(len(terms), 'term')} of {name}" for name, terms in self.terms.items()
        )
        return f"{', '.join(sizes)}, by {self.weighting}"


class Words(matai.Filter):
    """Turns each text column into a column for each word.

    The vocabulary comes from the training rows, in any script, and ignores case. Chinese, Japanese,
    Thai and similar scripts are tokenised as letters and pairs of letters. tfidf is log2(1 + count)
    times log(rows / rows with the word), which is scaled to a mean of 1 over the training words. It
    corresponds to Weka's StringToWordVector.
    """

    name = "words"
    known_as = ("StringToWordVector",)
    capabilities = replace(matai.ANY_DATA, text=True)
    supervised = False

    weighting: Literal["tfidf", "count", "binary"] = matai.param(
        "tfidf", "The value of a term in a row."
    )
    max_words: int = matai.param(
        10_000,
        "The number of terms to keep for each text column, by document frequency.",
        ge=1,
        le=200_000,
    )
    ngrams: int = matai.param(1, "The maximum length of an n-gram, in words.", ge=1, le=5)

    def preserves_order(self, feature: matai.Attribute) -> bool:
        return True

    def find_unsupported_reason(self, data: matai.Dataset) -> str | None:
        if data.schema.has_text:
            return None
        return "finds no free text. To have a column read as text, give it the type string"

    def train(self, data: matai.Dataset, seed: int) -> matai.Transform:
        terms = {}
        document_frequencies = []
        for name in (feature.name for feature in data.features if feature.kind == "string"):
            documents = _count_document_terms(data, name, self.ngrams)
            frequencies = Counter(chain(*(document_terms for document_terms, _ in documents)))
            # Ties are broken alphabetically.
            ranking = sorted(sorted(frequencies), key=frequencies.__getitem__, reverse=True)
            terms[name] = tuple(ranking[: self.max_words])
            document_frequencies += [frequencies[term] for term in terms[name]]
        idf = np.log(len(data) / np.array(document_frequencies, np.float64))
        if idf.any():
            # A typical term then has the magnitude of a count, which additive smoothing assumes.
            idf /= np.average(idf, weights=document_frequencies)
        needs_prefix = len(terms) > 1
        names = (
            f"{name}: {term}" if needs_prefix else term for name in terms for term in terms[name]
        )
        return BagOfWordsTransform(
            terms=terms,
            output_names=make_unique_names(names, data),
            idf=idf,
            weighting=self.weighting,
            max_ngram_length=self.ngrams,
        )
