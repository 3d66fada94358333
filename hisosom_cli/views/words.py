"""The words of each leaf's rows, from which regions get their names."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute
from scipy import sparse

from hisosom_cli.io.arrow import as_vector, from_vector
from hisosom_cli.model import Model
from hisosom_cli.views.columns import categories, column_values
from hisosom_cli.views.text import shorten

BYTES_AT_ONCE = 4 << 20  # of text; in larger parts, fewer words are looked up more than once
MOST_WORDS, MOST_COUNTS = 500_000, 8_000_000  # these keep the counts within about 200 MB
TEXT_COPIES, COUNT_BYTES = 60, 25  # at the peak: of text whose words all differ, and for a count
WORD_BYTES = 400  # a Python string with its code, and as much again while words are looked up
MOST_COLUMNS = 100  # wider rows are images or embeddings, whose single columns mean nothing
MOST_NODES = 100_000  # deeper levels would take long to describe, and be too small to be seen
PHRASE_SHARE = 0.3  # two words are a phrase if so many of the rarer one's uses are in it
LONGEST_WORD = 45  # letters; a longer one is a code, or would not fit on the map
LABEL_WEIGHT = 10.0  # enough to put a label before any column in a name
_PUNCTUATION = "!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~«»¿¡…–—‘’“”„、。，！？：；「」（）"  # noqa: RUF001
# A word begins with a letter and has three characters or more. Chinese, which has no spaces,
# is cut into pairs of characters.
_WORD, _PAIR = r"^(\pL[\pL\pM\pN'’&+-]{2,}|\p{Han}{2})$", r"(\p{Han}{2})"  # noqa: RUF001
# English words that set a style apart and not a topic. In any language, the score passes over
# those that are common everywhere.
_FILLER = frozenset(
    """about after all also and any are been before being between both but can could did does during
    each especially for from had has have having her him his how into its just like made may more
    most not often one only other our out over said she should some someone something such than that
    the their them then there these they this those through too two under used usually various very
    was were what when where which while who whose why will with without would you
    your""".split()  # noqa: SIM905
)


class NodeWords(NamedTuple):
    """How many of some nodes' rows each word is true of. The nodes share out all the rows."""

    nodes: np.ndarray  # (nodes,) ids
    rows: np.ndarray  # (nodes,)
    counts: sparse.csr_array  # (nodes, words)
    words: list[str]
    weights: np.ndarray  # (words,): a factor on each word's score
    least_share: float  # a word in a name is true of at least this share of the region's rows
    phrases: frozenset[tuple[str, str]] = frozenset()  # such as United and States, in that order


class WordCounter:
    """Counts the texts that hold each word, for each leaf, in bounded memory."""

    def __init__(self, model: Model) -> None:
        self._leaves = model.tree.at_level(model.tree.depth)
        self._counts = sparse.csr_array((len(self._leaves), MOST_WORDS + 1), dtype=np.float32)
        self._codes: dict[str, int] = {}
        self._pairs = np.empty((0, 2), int)  # words that stand side by side in the first texts
        self._waiting, self._bytes = list[tuple[Any, np.ndarray]](), 0
        self.need = 0  # the most bytes that the counting takes, for the texts so far

    def add(self, texts: Any, leaves: np.ndarray) -> None:
        """Take an Arrow array of texts, and the leaf of each."""
        if self._bytes > BYTES_AT_ONCE:
            self._count_waiting()
            pa.default_memory_pool().release_unused()
        self._waiting.append((texts, np.searchsorted(self._leaves, leaves)))
        self._bytes += texts.nbytes
        size = TEXT_COPIES * self._bytes + COUNT_BYTES * self._counts.nnz
        self.need = max(self.need, size + WORD_BYTES * len(self._codes))

    def _count_waiting(self) -> None:
        """Split the texts at spaces, so that only the distinct tokens need a closer look."""
        parts, leaves = zip(*self._waiting, strict=True)
        texts, self._waiting, self._bytes = pa.concat_arrays(parts), [], 0
        lists = compute.utf8_split_whitespace(
            compute.replace_substring_regex(texts, _PAIR, r" \1 ")
        )
        tokens = lists.flatten().dictionary_encode()
        words = compute.utf8_trim(tokens.dictionary, _PUNCTUATION)
        is_word, known = as_vector(compute.match_substring_regex(words, _WORD)), self._codes
        is_word &= as_vector(compute.utf8_length(words)) <= LONGEST_WORD
        codes = np.full(len(words), MOST_WORDS)  # the last column takes all that is not counted
        codes[is_word] = [
            known.setdefault(word, len(known))
            if len(known) < MOST_WORDS
            else known.get(word, MOST_WORDS)
            for word in words.filter(from_vector(is_word)).to_pylist()
        ]
        codes = codes[indices := as_vector(tokens.indices)]
        if not len(self._pairs):
            # Punctuation after a word ends a phrase.
            bare = as_vector(
                compute.equal(
                    compute.utf8_rtrim(tokens.dictionary, _PUNCTUATION), tokens.dictionary
                )
            )
            self._pairs = np.column_stack([codes[:-1], codes[1:]])[bare[indices[:-1]]]
        found = np.ones(len(codes), bool), codes, as_vector(lists.offsets)
        holds = sparse.csr_array(found, (len(texts), MOST_WORDS + 1), copy=True)
        holds.sum_duplicates()  # a text counts once, however often it has the word
        self._counts += members_of(np.concatenate(leaves), len(self._leaves)) @ holds
        if self._counts.nnz > MOST_COUNTS:  # forget the rarer half, as lossy counting does
            self._counts.data[self._counts.data <= np.median(self._counts.data)] = 0
            self._counts.eliminate_zeros()

    def finish(self, rows: np.ndarray) -> NodeWords:
        """Merge each word's spellings under the commonest. `rows` has the count of every node."""
        if self._waiting:
            self._count_waiting()
        spellings = list(self._codes)
        totals = self._counts.sum(axis=0)[: len(spellings)]
        stems: dict[str, tuple[int, str]] = {}
        merged = np.full(MOST_WORDS + 1, -1)
        for at in np.argsort(-totals, kind="stable")[: np.count_nonzero(totals > 1)].tolist():
            if (word := spellings[at].lower()) not in _FILLER:
                stem = word.removesuffix("s").rstrip("'’")  # noqa: RUF001
                merged[at] = stems.setdefault(stem, (len(stems), spellings[at]))[0]
        counts = self._counts @ members_of(merged, len(stems)).T
        words = [word for _, word in stems.values()]
        first, second = merged[self._pairs].T + 1  # from 1, so that 0 is no word
        uses, size = np.bincount(second, minlength=len(words) + 1), (len(words) + 1,) * 2
        pairs = sparse.csr_array((np.sign(first * second), (first, second)), size).tocoo()
        strong = pairs.data > np.maximum(
            2, PHRASE_SHARE * np.minimum(uses[pairs.row], uses[pairs.col])
        )
        both = zip(pairs.row[strong], pairs.col[strong], strict=True)
        phrases = frozenset((words[one - 1], words[other - 1]) for one, other in both)
        weights = np.ones(len(words))
        return NodeWords(self._leaves, rows[self._leaves], counts, words, weights, 0.0, phrases)


def members_of(group: np.ndarray, count: int) -> sparse.csr_array:
    """Return the matrix (count, items) that sums items by their `group`, which is -1 for none."""
    items = np.flatnonzero(group >= 0)
    ones = np.ones(len(items), np.float32)
    return sparse.csr_array((ones, (group[items], items)), (count, len(group)))


def describe_in_words(model: Model) -> NodeWords:
    """Make words of the nodes' labels and values, for a table without text.

    A node is "high" or "low" in a column if it lies in the top or the bottom third of the rows.
    """
    tree, labels = model.tree, model.data.labels
    ids = tree.at_level(max(1, int(np.searchsorted(tree.starts, MOST_NODES, "right")) - 1))
    # Two labels are often a yes and a no, which mean nothing without their column's name.
    prefix = f"{model.schema.label}: " if model.schema.label and len(labels) == 2 else ""
    rows, words = tree.nodes.hits[ids], [prefix + label for label in labels]
    shares = np.nan_to_num(tree.nodes.share[ids])[:, None]
    parts = [members_of(tree.nodes.label[ids], len(labels)).T * shares]
    if len(model.columns) <= MOST_COLUMNS and not model.schema.image_shape:
        x = column_values(model, ids, list(range(len(model.columns))))
        for column, (name, values) in enumerate(zip(model.columns, x.T, strict=True)):
            if kinds := categories(model, column):
                codes, names = values.astype(int), [f"{name}: {kind}" for kind in kinds]
            else:
                low, high = np.quantile(values, [1 / 3, 2 / 3], weights=rows, method="inverted_cdf")
                codes = np.select([values < low, values > high], [0, 1], -1)
                names = [f"low {name}", f"high {name}"]
            parts.append(members_of(codes, len(names)).T)
            words += names
    counts = sparse.csr_array(sparse.hstack(parts) * rows[:, None])
    weights = np.where(np.arange(len(words)) < len(labels), LABEL_WEIGHT, 1.0)
    return NodeWords(
        ids, rows, counts, [shorten(word, LONGEST_WORD) for word in words], weights, 0.5
    )
