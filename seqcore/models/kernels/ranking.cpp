// Log-softmax and top-k over each row's scores, for a step of search.
#include "vectors.h"

// Mirrored in ranking.py.
struct RankingArguments {
  float* scores;  // (rows, vocabulary)
  Index* best;  // (rows, k)
  Index rows, vocabulary, k;
};

namespace {

void normalise(float* row, Index size) {
  const Index whole = size / LANES * LANES;
  Floats tail = all(VERY_LOW), top, total{};
  for (Index at = whole; at < size; at++) tail[at - whole] = row[at];
  top = tail;
  for (Index at = 0; at < whole; at += LANES) top = larger(top, load(row + at));
  const float highest = max_of(top);
  for (Index at = 0; at < whole; at += LANES) total += exp_of(load(row + at) - highest);
  const float log_total = std::log(sum_of(total + exp_of(tail - highest)));
  for (Index at = 0; at < size; at++) row[at] = row[at] - highest - log_total;
}

// Finds the top k by insertion sort. One comparison skips a block that has no better score.
void find_best(const float* row, Index size, Index* best, Index k) {
  constexpr Index BLOCK = 4 * LANES;
  auto insert = [&](Index token, Index rank) {
    for (; rank && row[best[rank - 1]] < row[token]; rank--) best[rank] = best[rank - 1];
    best[rank] = token;
  };
  for (Index token = 0; token < k; token++) insert(token, token);
  for (Index at = k; at < size; at += BLOCK) {
    if (const float* from = row + at; at + BLOCK <= size) {
      Floats top = larger(larger(load(from), load(from + LANES)),
                          larger(load(from + 2 * LANES), load(from + 3 * LANES)));
      if (max_of(top) <= row[best[k - 1]]) continue;
    }
    for (Index token = at; token < std::min(size, at + BLOCK); token++)
      if (row[token] > row[best[k - 1]]) insert(token, k - 1);
  }
}

}  // namespace

extern "C" void normalise_rows(const RankingArguments* call, int, int threads) {
#pragma omp parallel for num_threads(threads)
  for (Index row = 0; row < call->rows; row++)
    normalise(call->scores + row * call->vocabulary, call->vocabulary);
}

extern "C" void rank_rows(const RankingArguments* call, int, int threads) {
  const Index size = call->vocabulary, k = call->k;
#pragma omp parallel for num_threads(threads)
  for (Index row = 0; row < call->rows; row++)
    find_best(call->scores + row * size, size, call->best + row * k, k);
}
