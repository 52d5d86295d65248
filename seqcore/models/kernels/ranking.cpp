// A step of search reads every token's score twice: to normalise it, and to find the best.
#include "vectors.h"

// Mirrored in ranking.py.
struct Ranking {
  float* scores;  // (rows, vocabulary)
  Index* best;  // (rows, most)
  Index rows, vocabulary, most;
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

// Keeps `best` sorted. Once it is full, most blocks are passed over with one comparison.
void find_best(const float* row, Index size, Index* best, Index most) {
  constexpr Index BLOCK = 4 * LANES;
  auto insert = [&](Index token, Index place) {
    for (; place && row[best[place - 1]] < row[token]; place--) best[place] = best[place - 1];
    best[place] = token;
  };
  for (Index token = 0; token < most; token++) insert(token, token);
  for (Index at = most; at < size; at += BLOCK) {
    if (const float* from = row + at; at + BLOCK <= size) {
      Floats top = larger(larger(load(from), load(from + LANES)),
                          larger(load(from + 2 * LANES), load(from + 3 * LANES)));
      if (max_of(top) <= row[best[most - 1]]) continue;
    }
    for (Index token = at; token < std::min(size, at + BLOCK); token++)
      if (row[token] > row[best[most - 1]]) insert(token, most - 1);
  }
}

}  // namespace

extern "C" void normalise_rows(const Ranking* call, int, int threads) {
#pragma omp parallel for num_threads(threads)
  for (Index row = 0; row < call->rows; row++)
    normalise(call->scores + row * call->vocabulary, call->vocabulary);
}

extern "C" void rank_rows(const Ranking* call, int, int threads) {
  const Index size = call->vocabulary, most = call->most;
#pragma omp parallel for num_threads(threads)
  for (Index row = 0; row < call->rows; row++)
    find_best(call->scores + row * size, size, call->best + row * most, most);
}
