// Splits words into BPE's pieces: while two neighbours spell a piece, the best such two are joined.
//
// Pieces are known by their rank here, so of two merges, the one that makes the lower is better.

#include <functional>
#include <vector>

#include "../../text/word_table.h"

namespace {

constexpr int rank_bits = 21;  // encoding.py leaves a model with more pieces to SentencePiece.
constexpr uint32_t no_piece = (1 << rank_bits) - 1;
// Up to 2 ** place_bits characters, scanning for the best merge is faster than keeping a heap.
constexpr int place_bits = 8;
constexpr uint8_t word_start[] = {0xE2, 0x96, 0x81};

inline bool starts_character(uint8_t byte) { return (byte & 0xC0) != 0x80; }

inline int character_bytes(uint8_t first) {
  return 1 + (first >= 0xC0) + (first >= 0xE0) + (first >= 0xF0);
}

// The piece that two pieces spell. A slot holds all three ranks, and is 0 while it is free.
class MergeTable {
 public:
  MergeTable(const WordTable& pieces, int64_t count) {
    std::vector<uint64_t> entries;
    const uint8_t* limit = pieces.bytes + pieces.offsets[count];
    for (int64_t rank = 0; rank < count; ++rank) {
      const uint8_t *start = pieces.bytes + pieces.offsets[rank],
                    *end = pieces.bytes + pieces.offsets[rank + 1];
      for (const uint8_t* cut = start + 1; cut < end; ++cut) {
        if (!starts_character(*cut)) continue;
        const int32_t left = pieces.index_of(Key(start, cut - start, limit)),
                      right = pieces.index_of(Key(cut, end - cut, limit));
        if (std::min(left, right) >= 0) entries.push_back(key_of(left, right) | rank);
      }
    }
    // Most look-ups find nothing, and in a sparse table the first slot shows that.
    slots_.resize(size_t(8) << (63 - __builtin_clzll(entries.size() + 1)));
    for (uint64_t entry : entries) slots_[place_of(entry & ~uint64_t(no_piece))] = entry;
  }

  uint32_t merged(uint32_t left, uint32_t right) const {
    const uint64_t slot = slots_[place_of(key_of(left, right))];
    return (slot | -uint64_t(!slot)) & no_piece;
  }

 private:
  static uint64_t key_of(uint64_t left, uint64_t right) {
    return uint64_t(1) << 63 | left << 2 * rank_bits | right << rank_bits;
  }

  size_t place_of(uint64_t key) const {
    for (size_t at = mix(key);; ++at) {
      const uint64_t slot = slots_[at &= slots_.size() - 1];
      if (std::min(slot, slot ^ key) <= no_piece) return at;  // It is free, or has the key.
    }
  }

  std::vector<uint64_t> slots_;
};

struct Symbol {
  const uint8_t* spelling;  // Of its first character.
  uint32_t piece;
  int32_t previous, next;
};

class Encoder {
 public:
  Encoder(const WordTable& pieces, int64_t count) : pieces_(pieces), merges_(pieces, count) {}

  // Calls `emit(symbol)` for each piece of the word. `limit` is the end of the word's buffer.
  template <class Emit>
  void encode(const uint8_t* word, int64_t length, const uint8_t* limit, Emit emit) {
    const int32_t count = spell_out(word, word + length, limit);
    if (count <= 1 << place_bits) merge_by_scanning(count); else merge_by_heap(count);
    for (int32_t at = 0; at < count; at = symbols_[at].next) emit(symbols_[at]);
  }

 private:
  // Makes a symbol of each character, and one for the end. Returns the number of characters.
  int32_t spell_out(const uint8_t* at, const uint8_t* end, const uint8_t* limit) {
    if (size_t room = end - at + 2; symbols_.size() < room) symbols_.resize(room);
    symbols_[0] = {word_start, start_piece_, 0, 1};
    int32_t count = 1;
    for (int size; at < end; at += size, ++count) {
      size = character_bytes(*at);
      symbols_[count] = {at, piece_of(at, size, limit), count - 1, count + 1};
    }
    symbols_[count].piece = no_piece;
    return count;
  }

  uint32_t piece_of(const uint8_t* character, int size, const uint8_t* limit) const {
    return pieces_.index_of(Key(character, size, limit)) & no_piece;
  }

  uint32_t merge_at(int32_t at) const {
    return merges_.merged(symbols_[at].piece, symbols_[symbols_[at].next].piece);
  }

  // Makes the symbol and the next one into that piece, and returns the place that this empties.
  int32_t join(int32_t at, uint32_t piece) {
    Symbol& symbol = symbols_[at];
    const int32_t emptied = symbol.next;
    symbol.piece = piece, symbol.next = symbols_[emptied].next;
    symbols_[symbol.next].previous = at;
    symbols_[emptied].piece = no_piece;
    return emptied;
  }

  // In both of these, a merge is its piece and then its place, so the least is the leftmost best.
  void merge_by_scanning(int32_t count) {
    constexpr int32_t lanes = 8;
    uint32_t merges[1 << place_bits];
    const int32_t padded = (count + lanes - 1) / lanes * lanes;
    std::fill_n(merges + padded - lanes, lanes, UINT32_MAX);
    auto rate = [&](int32_t at) { merges[at] = merge_at(at) << place_bits | at; };
    for (int32_t at = 0; at < count; ++at) rate(at);
    while (true) {
      uint32_t best = UINT32_MAX;
      for (int32_t at = 0; at < padded; ++at) best = std::min(best, merges[at]);
      if (best >> place_bits >= no_piece) return;
      const int32_t at = best % (1 << place_bits);
      merges[join(at, best >> place_bits)] = UINT32_MAX;
      rate(at), rate(symbols_[at].previous);
    }
  }

  void merge_by_heap(int32_t count) {
    std::vector<uint64_t> heap;
    auto rate = [&](int32_t at) {
      if (const uint64_t piece = merge_at(at); piece != no_piece)
        heap.push_back(piece << 32 | at), std::push_heap(heap.begin(), heap.end(), std::greater());
    };
    for (int32_t at = 0; at < count; ++at) rate(at);
    while (!heap.empty()) {
      std::pop_heap(heap.begin(), heap.end(), std::greater());
      const uint32_t piece = heap.back() >> 32, at = heap.back();
      heap.pop_back();
      if (merge_at(at) != piece) continue;  // One of its two symbols has changed since.
      join(at, piece);
      rate(at), rate(symbols_[at].previous);
    }
  }

  const WordTable pieces_;
  const MergeTable merges_;
  const uint32_t start_piece_ = piece_of(word_start, sizeof word_start, std::end(word_start));
  std::vector<Symbol> symbols_;
};

}  // namespace

// Writes each word's ids. The table has `count` pieces, best first, and `ids` has their ids. An
// unknown character is spelled with `byte_ids`, unless these are `unknown`, which stands for a run.
extern "C" void encode_words(const uint8_t* bytes, const int64_t* offsets, Slot* slots,
                             int64_t capacity, int64_t count, const int32_t* ids,
                             const int32_t* byte_ids, int64_t unknown, const uint8_t* text,
                             const int64_t* text_offsets, int64_t words, int32_t* out,
                             int64_t* out_offsets) {
  Encoder encoder({bytes, offsets, slots, capacity}, count);
  int64_t size = out_offsets[0] = 0;
  for (int64_t word = 0; word < words; out_offsets[++word] = size) {
    auto emit = [&](const Symbol& symbol) {
      if (symbol.piece != no_piece)
        out[size++] = ids[symbol.piece];
      else if (byte_ids[0] != unknown)
        for (int at = 0; at < character_bytes(*symbol.spelling); ++at)
          out[size++] = byte_ids[symbol.spelling[at]];
      else if (size == out_offsets[word] || out[size - 1] != unknown)
        out[size++] = unknown;
    };
    if (const int64_t length = text_offsets[word + 1] - text_offsets[word])
      encoder.encode(text + text_offsets[word], length, text + text_offsets[words], emit);
  }
}
