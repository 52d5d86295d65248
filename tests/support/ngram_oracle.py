"""The textbook formulas for n-gram models, on dictionaries. It shares no code with the product."""

from collections import Counter
from functools import cache

from oracle import ngrams

BOS, EOS = 1, 2


def _discounts(counts):
    n = Counter(counts)
    if n[1] and n[2] and n[3]:
        y = n[1] / (n[1] + 2 * n[2])
        found = [k - (k + 1) * y * n[k + 1] / n[k] for k in (1, 2, 3)]
        if min(found) > 0:
            return [0, *found]
    return [0, 0.5, 1, 1.5]


class Model:
    """`words` are all that can be predicted. A context starts with BOS."""

    def __init__(self, rows, words, order, smoothing="kneser_ney", prune=(), add_k=1, backoff=0.4):
        self.words, self.order, self.add_k, self.backoff = words, order, add_k, backoff
        self.thresholds = [0, *prune, *(prune[-1:] or [0]) * order]
        self.counts = sum((ngrams(rows, n, BOS, EOS) for n in range(1, order + 1)), Counter())
        del self.counts[BOS,]
        self.adjusted = Counter(each[1:] for each in self.counts if len(each) > 1)
        for each, count in self.counts.items():
            if len(each) == order or each[0] == BOS:
                self.adjusted[each] = count
        self.discounts = {
            n: _discounts(count for each, count in self.adjusted.items() if len(each) == n)
            for n in range(1, order + 1)
        }
        self.after = cache(getattr(self, f"_{smoothing}"))

    def probability(self, context, word):
        return self.after(tuple(context[max(len(context) - self.order + 1, 0) :]))[word]

    def is_kept(self, ngram):
        return self.counts[ngram] > self.thresholds[len(ngram)]

    def _interpolated(self, context, counts, discounts):
        uniform = dict.fromkeys(self.words, 1 / len(self.words))
        shorter = self.after(context[1:]) if context else uniform
        total = sum(counts[*context, word] for word in self.words)
        own = {
            word: (counts[*context, word] - discounts[min(counts[*context, word], 3)]) / total
            for word in self.words
            if self.is_kept((*context, word))
        }
        return {w: own.get(w, 0) + (1 - sum(own.values())) * shorter[w] for w in self.words}

    def _kneser_ney(self, context):
        return self._interpolated(context, self.adjusted, self.discounts[len(context) + 1])

    def _mle(self, context):
        return self._interpolated(context, self.counts, [0] * 4)

    def _add_k(self, context):
        added = {word: self.counts[*context, word] + self.add_k for word in self.words}
        return {word: count / sum(added.values()) for word, count in added.items()}

    def _stupid_backoff(self, context):
        total = sum(self.counts[*context, word] for word in self.words)
        if not context:
            return {word: max(self.counts[word,], 1) / total for word in self.words}
        return {
            word: self.counts[*context, word] / total
            if self.is_kept((*context, word))
            else self.backoff * self.after(context[1:])[word]
            for word in self.words
        }


def arpa_log10(text, tokens):
    """Score a sentence by the backoff rule, from an ARPA file's text."""
    table, order = {}, 0
    for fields in map(str.split, text.split("\n")):
        if fields and fields[0].endswith("-grams:"):
            order = int(fields[0][1:].partition("-")[0])
        elif order and len(fields) > 1:
            table[tuple(fields[1 : order + 1])] = [
                float(fields[0]),
                *map(float, fields[order + 1 :]),
                0,
            ]

    def score(ngram):
        if ngram in table or len(ngram) == 1:
            return table.get(ngram, [-100])[0]
        return table.get(ngram[:-1], [0, 0])[1] + score(ngram[1:])

    row = ("<s>", *(each if (each,) in table else "<unk>" for each in tokens), "</s>")
    return sum(score(row[max(end - order, 0) : end]) for end in range(2, len(row) + 1))
