// Learns BPE's merges: each step joins the most frequent pair of neighbouring symbols.
//
// Every pair lists where it occurs, and every place names its pair, so a merge visits only its own
// occurrences and hashes nothing.

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

namespace {

constexpr int32_t none = -1;
constexpr size_t longest_piece = 16;
constexpr int places_ahead = 12;  // How early a place is prefetched.

struct Symbol {
  std::u32string spelling;
  int32_t script;  // `none` goes with any script.
  bool starts_word;
  // The last pairs that were made with this symbol on the left and on the right.
  int32_t as_left = none, as_right = none;
};

// A character's place in the text. A symbol stands at the place of its first character.
struct Place {
  int32_t symbol, pair;  // The pair is that of this symbol and the next.
  int64_t weight : 56;
  uint64_t back : 8;  // The distance to the symbol before.
};

struct Pair {
  int64_t count;  // Negative once it is merged.
  int32_t left, right;
  uint32_t first, size;  // Its places in `occurrences_`. It may have left some of them since.
};

struct Candidate {
  int64_t count;  // It may have fallen since.
  int32_t pair;
};

class Learner {
 public:
  // `text` starts and ends with `none`.
  Learner(std::vector<Symbol> alphabet, const int32_t* text, const int64_t* weights, int64_t size)
      : symbols_(std::move(alphabet)) {
    places_.reserve(size);
    pairs_.reserve(2 * size);  // Memory that is never written to costs nothing.
    occurrences_.reserve(3 * size);
    std::vector<std::vector<uint32_t>> by_character(symbols_.size());
    for (int64_t at = 0; at < size; ++at) {
      places_.push_back({text[at], none, weights[at], 1});
      if (text[at] != none) by_character[text[at]].push_back(at - 1);
    }
    for (size_t right = 0; right < by_character.size(); ++right) {
      visit(by_character[right].data(), by_character[right].size(),
            [&](uint32_t at) { link(at, right, true); });
      list_new_pairs();
    }
  }

  // Merges the best pair and returns it, or else returns nullptr.
  const Pair* merge_best() {
    const int32_t best = take_best();
    if (best == none) return nullptr;
    const Pair pair = pairs_[best];
    const Symbol left = symbols_[pair.left], right = symbols_[pair.right];
    const int32_t merged = symbols_.size(), script = std::max(left.script, right.script);
    symbols_.push_back({left.spelling + right.spelling, script, left.starts_word});
    const uint32_t length = symbols_.back().spelling.size();
    visit(occurrences_.data() + pair.first, pair.size, [&](uint32_t at) {
      if (places_[at].pair != best) return;
      const uint32_t before = at - places_[at].back;
      unlink(before), unlink(at), unlink(at + left.spelling.size());
      places_[at].symbol = merged;
      places_[at + length].back = length;
      link(before, merged, true);
      link(at, places_[at + length].symbol, false);
    });
    pairs_[best].count = -1;
    list_new_pairs();
    return &pairs_[best];
  }

 private:
  template <class Visit>
  void visit(const uint32_t* list, size_t size, Visit each) {
    for (size_t i = 0; i < size; ++i) {
      if (i + places_ahead < size) __builtin_prefetch(&places_[list[i + places_ahead]]);
      each(list[i]);
    }
  }

  bool may_join(const Symbol& left, const Symbol& right) const {
    const bool is_mixed = left.script != right.script && std::min(left.script, right.script) != none;
    return !is_mixed && !right.starts_word &&
           left.spelling.size() + right.spelling.size() <= longest_piece;
  }

  // Counts the pair at a place. All pairs with the newest symbol are made in one pass, so within
  // that pass, the other symbol is enough to tell a pair.
  void link(uint32_t at, int32_t right, bool is_right_newest) {
    Place& place = places_[at];
    if (place.symbol == none || right == none) return;
    int32_t& pair = is_right_newest ? symbols_[place.symbol].as_left : symbols_[right].as_right;
    if (pair < listed_) {
      if (!may_join(symbols_[place.symbol], symbols_[right])) return;
      pair = pairs_.size();
      pairs_.push_back({0, place.symbol, right, 0, 0});
    }
    place.pair = pair;
    pairs_[pair].count += place.weight;
    ++pairs_[pair].size;
    unlisted_.push_back({at, pair});
  }

  void unlink(uint32_t at) {
    Place& place = places_[at];
    if (place.pair != none) pairs_[place.pair].count -= place.weight;
    place.pair = none;
  }

  // Lists the places of the last pass's pairs, from left to right.
  void list_new_pairs() {
    uint32_t end = occurrences_.size();
    for (; listed_ < int32_t(pairs_.size()); ++listed_) {
      Pair& pair = pairs_[listed_];
      pair.first = end, end += pair.size, pair.size = 0;
      offer(listed_);
    }
    occurrences_.resize(end);
    for (auto [at, pair] : unlisted_) occurrences_[pairs_[pair].first + pairs_[pair].size++] = at;
    unlisted_.clear();
  }

  // Of two pairs with one count, the shorter is better, and then the first by code point.
  bool is_worse(const Candidate& a, const Candidate& b) const {
    if (a.count != b.count) return a.count < b.count;
    char32_t spellings[2][1 + longest_piece] = {};
    for (int side : {0, 1}) {
      const Pair& pair = pairs_[side ? b.pair : a.pair];
      char32_t* next = spellings[side] + 1;
      for (int32_t symbol : {pair.left, pair.right})
        for (char32_t each : symbols_[symbol].spelling) *next++ = each;
      spellings[side][0] = next - spellings[side];
    }
    return std::lexicographical_compare(spellings[1], std::end(spellings[1]), spellings[0],
                                        std::end(spellings[0]));
  }

  auto order() const {
    return [this](const Candidate& a, const Candidate& b) { return is_worse(a, b); };
  }

  // Most pairs are too rare ever to win, so the heap holds only those that reach `least_count_`.
  void offer(int32_t pair) {
    if (pairs_[pair].count < least_count_) return;
    heap_.push_back({pairs_[pair].count, pair});
    std::push_heap(heap_.begin(), heap_.end(), order());
  }

  int32_t take_best() {
    while (!heap_.empty() || least_count_) {
      if (heap_.empty()) {
        int64_t most = 0;
        for (const Pair& pair : pairs_) most = std::max(most, pair.count);
        least_count_ = (most + 2) / 3;
        for (size_t pair = 0; pair < pairs_.size(); ++pair) offer(pair);
        continue;
      }
      std::pop_heap(heap_.begin(), heap_.end(), order());
      const Candidate top = heap_.back();
      heap_.pop_back();
      if (top.count == pairs_[top.pair].count) return top.pair;
      offer(top.pair);
    }
    return none;
  }

  std::vector<Symbol> symbols_;
  std::vector<Place> places_;
  std::vector<Pair> pairs_;
  std::vector<uint32_t> occurrences_;
  std::vector<std::pair<uint32_t, int32_t>> unlisted_;
  int32_t listed_ = 0;
  std::vector<Candidate> heap_;
  int64_t least_count_ = INT64_MAX;
};

}  // namespace

// `text` has indices into an alphabet that is sorted by code point, and -1 where nothing may merge.
// Writes two symbols for each merge, and returns the number of merges. Merge n makes the symbol
// `alphabet_size + n`.
extern "C" int64_t learn_merges(const int32_t* text, const int64_t* weights, int64_t size,
                                const int32_t* scripts, int64_t alphabet_size, int64_t word_start,
                                int64_t most_merges, int32_t* merges) {
  std::vector<Symbol> alphabet;
  for (int64_t each = 0; each < alphabet_size; ++each)
    alphabet.push_back({{char32_t(each)}, scripts[each], each == word_start});
  Learner learner(std::move(alphabet), text, weights, size);
  int64_t count = 0;
  for (const Pair* pair; count < most_merges && (pair = learner.merge_best()); ++count)
    *merges++ = pair->left, *merges++ = pair->right;
  return count;
}
