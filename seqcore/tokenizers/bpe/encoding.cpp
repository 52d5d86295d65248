// Splits words into BPE's pieces: while two neighbours spell a piece, the best such two are joined.

#include <functional>
#include <vector>

#include "../../text/word_table.h"

namespace {

constexpr uint8_t word_start[] = {0xE2, 0x96, 0x81};
constexpr uint32_t no_merge = UINT32_MAX;
// Up to this many characters, scanning for the best merge is faster than keeping a heap.
constexpr int32_t most_to_scan = 128;

struct Symbol {
  int32_t start;  // In bytes.
  int32_t previous, next;
  int32_t piece, merged;  // `merged` is the piece that it spells together with the next symbol.
};

class Encoder {
 public:
  Encoder(WordTable pieces, const uint32_t* ranks) : pieces_(pieces), piece_ranks_(ranks) {}

  // Calls `emit(piece, first byte, end)` for each piece, which is -1 for an unknown character.
  template <class Emit>
  void encode(const uint8_t* word, int64_t length, Emit emit) {
    const int32_t count = spell_out(word, length);
    const bool uses_heap = count > most_to_scan;
    auto rate = [&](int32_t at) {
      Symbol& symbol = symbols_[at];
      symbol.merged = symbol.next < count ? piece_between(at, symbols_[symbol.next].next) : -1;
      ranks_[at] = symbol.merged < 0 ? no_merge : piece_ranks_[symbol.merged];
      if (!uses_heap || symbol.merged < 0) return;
      heap_.push_back(uint64_t(ranks_[at]) << 32 | at);
      std::push_heap(heap_.begin(), heap_.end(), std::greater());
    };
    for (int32_t at = 0; at < count; ++at) rate(at);
    for (int32_t at; (at = uses_heap ? best_in_heap() : best_by_scan(count)) >= 0;) {
      Symbol& symbol = symbols_[at];
      ranks_[symbol.next] = no_merge;
      symbol.piece = symbol.merged;
      symbol.next = symbols_[symbol.next].next;
      symbols_[symbol.next].previous = at;
      rate(at);
      if (at) rate(symbol.previous);
    }
    for (int32_t at = 0; at < count; at = symbols_[at].next) {
      const int32_t next = symbols_[at].next, piece = symbols_[at].piece;
      emit(next == at + 1 ? piece_between(at, next) : piece, &text_[symbols_[at].start],
           &text_[symbols_[next].start]);
    }
  }

 private:
  // Makes a symbol of each character and one for the end, and returns the number of characters.
  int32_t spell_out(const uint8_t* word, int64_t length) {
    const int32_t size = sizeof word_start + length;
    if (size_t(size) + 16 > text_.size())
      text_.resize(size + 16), symbols_.resize(size + 16), ranks_.resize(size + 16);
    std::memcpy(text_.data(), word_start, sizeof word_start);
    std::memcpy(text_.data() + sizeof word_start, word, length);
    int32_t count = 0;
    for (int32_t at = 0; at < size; ++at) {
      symbols_[count] = {at, count - 1, count + 1};
      count += (text_[at] & 0xC0) != 0x80;
    }
    symbols_[count].start = size;
    return count;
  }

  int32_t piece_between(int32_t first, int32_t end) const {
    const int32_t start = symbols_[first].start;
    return pieces_.index_of(Key(&text_[start], symbols_[end].start - start, &text_.back() + 1));
  }

  // These two return the leftmost symbol with the best merge, or -1.
  int32_t best_by_scan(int32_t count) const {
    uint64_t best = UINT64_MAX;
    for (int32_t at = 0; at < count; ++at) best = std::min(best, uint64_t(ranks_[at]) << 32 | at);
    return best >> 32 == no_merge ? -1 : uint32_t(best);
  }

  int32_t best_in_heap() {
    while (!heap_.empty()) {
      std::pop_heap(heap_.begin(), heap_.end(), std::greater());
      const uint64_t best = heap_.back();
      heap_.pop_back();
      if (ranks_[uint32_t(best)] == best >> 32) return uint32_t(best);
    }
    return -1;
  }

  const WordTable pieces_;
  const uint32_t* piece_ranks_;
  std::vector<uint8_t> text_;
  std::vector<Symbol> symbols_;
  std::vector<uint32_t> ranks_;  // Of each symbol's `merged`. Lower is better.
  std::vector<uint64_t> heap_;
};

}  // namespace

// Writes each word's ids. `ids` has the id of each piece in the table. An unknown character is
// spelled with `byte_ids`, unless these are the id `unknown`, which then stands for a whole run.
extern "C" void encode_words(const uint8_t* bytes, const int64_t* offsets, Slot* slots,
                             int64_t capacity, const uint32_t* ranks, const int32_t* ids,
                             const int32_t* byte_ids, int64_t unknown, const uint8_t* text,
                             const int64_t* text_offsets, int64_t words, int32_t* out,
                             int64_t* out_offsets) {
  Encoder encoder({bytes, offsets, slots, capacity}, ranks);
  int64_t size = out_offsets[0] = 0;
  for (int64_t word = 0; word < words; out_offsets[++word] = size) {
    auto emit = [&](int32_t piece, const uint8_t* at, const uint8_t* end) {
      if (piece >= 0)
        out[size++] = ids[piece];
      else if (byte_ids[0] != unknown)
        while (at < end) out[size++] = byte_ids[*at++];
      else if (size == out_offsets[word] || out[size - 1] != unknown)
        out[size++] = unknown;
    };
    const int64_t length = text_offsets[word + 1] - text_offsets[word];
    if (length) encoder.encode(text + text_offsets[word], length, emit);
  }
}
