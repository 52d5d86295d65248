// The trie look-up that takes most of the time of scoring. search.py has a NumPy fallback.

#include <algorithm>
#include <cstdint>

// For each query, finds its token among the sorted followers of its context, or writes -1. A large
// model does not fit the CPU's cache, so a group of binary searches is interleaved: each prefetches
// its next word while the others take their steps.
extern "C" void find_followers(const uint32_t* starts, const int32_t* words, int64_t size,
                               const int64_t* contexts, const int32_t* tokens, int64_t queries,
                               int64_t* found) {
  constexpr int64_t group = 256;
  int64_t lengths[group];
  int open[group];
  for (int64_t first = 0; first < queries; first += group) {
    const int64_t count = std::min(group, queries - first);
    const int32_t* wanted = tokens + first;
    int64_t* at = found + first;
    for (int i = 0; i < count; ++i) __builtin_prefetch(starts + contexts[first + i]);
    int searching = 0;
    for (int i = 0; i < count; ++i) {
      // A damaged file must not lead outside `words`.
      at[i] = std::min<int64_t>(starts[contexts[first + i]], size);
      lengths[i] = std::clamp<int64_t>(starts[contexts[first + i] + 1], at[i], size) - at[i];
      __builtin_prefetch(words + at[i] + lengths[i] / 2);
      open[searching] = i;
      searching += lengths[i] > 1;
    }
    while (searching) {
      int still = 0;
      for (int turn = 0; turn < searching; ++turn) {
        const int i = open[turn];
        const int64_t half = lengths[i] / 2;
        at[i] += half & -int64_t(words[at[i] + half] <= wanted[i]);
        lengths[i] -= half;
        __builtin_prefetch(words + at[i] + lengths[i] / 2);
        open[still] = i;
        still += lengths[i] > 1;
      }
      searching = still;
    }
    for (int i = 0; i < count; ++i) at[i] = lengths[i] && words[at[i]] == wanted[i] ? at[i] : -1;
  }
}
