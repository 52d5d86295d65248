// The loops that touch every word of a corpus. word_kernels.py calls them and has their fallbacks.

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <vector>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);

namespace {

inline bool is_space(uint8_t byte) { return byte == ' ' || uint8_t(byte - '\t') < 5; }

// Counts the bytes before the first space or control character, looking at all eight at once.
inline int bytes_before_space(uint64_t bytes) {
  constexpr uint64_t ones = 0x0101010101010101u;
  uint64_t low = (bytes - ones * (' ' + 1)) & ~bytes & ones * 0x80;
  return low ? __builtin_ctzll(low) / 8 : 8;
}

inline uint64_t mix(uint64_t value) {
  __uint128_t product = __uint128_t(value) * 0x9E3779B97F4A7C15u;
  return uint64_t(product) ^ uint64_t(product >> 64);
}

// An entry of the hash table. Most words fit in `head`, so a look-up reads only the slot.
struct Slot {
  uint64_t head;  // The word's first eight bytes, padded with zeros.
  uint32_t length;  // 0 while the slot is free.
  int32_t index;
};

// Numbers distinct words with an open-addressing hash table, and appends each new one to `bytes`.
class Dictionary {
 public:
  Dictionary(uint8_t* bytes, int64_t* offsets) : bytes_(bytes), offsets_(offsets), slots_(1 << 10) {
    offsets[0] = 0;
  }

  int32_t size() const { return size_; }

  int32_t index_of(const uint8_t* word, uint32_t length, uint64_t head) {
    for (size_t at = hash(word, length, head);; ++at) {
      Slot& slot = slots_[at & (slots_.size() - 1)];
      if (slot.head == head && slot.length == length &&
          (length <= 8 || !std::memcmp(bytes_ + offsets_[slot.index], word, length)))
        return slot.index;
      if (slot.length) continue;
      slot = {head, length, size_};
      std::memcpy(bytes_ + offsets_[size_], word, length);
      offsets_[size_ + 1] = offsets_[size_] + length;
      if (size_t(++size_) * 2 > slots_.size()) grow();
      return size_ - 1;
    }
  }

 private:
  static uint64_t hash(const uint8_t* word, uint32_t length, uint64_t head) {
    uint64_t value = mix(head + length), more;
    for (uint32_t at = 8; at < length; at += 8) {
      std::memcpy(&more, word + (at + 8 <= length ? at : length - 8), 8);
      value = mix(value ^ more);
    }
    return value;
  }

  void grow() {
    std::vector<Slot> larger(slots_.size() * 4);
    for (const Slot& slot : slots_) {
      if (!slot.length) continue;
      size_t at = hash(bytes_ + offsets_[slot.index], slot.length, slot.head);
      while (larger[at & (larger.size() - 1)].length) ++at;
      larger[at & (larger.size() - 1)] = slot;
    }
    slots_.swap(larger);
  }

  uint8_t* bytes_;
  int64_t* offsets_;
  std::vector<Slot> slots_;
  int32_t size_ = 0;
};

}  // namespace

// Splits rows at ASCII white space, and numbers the words in order of first occurrence.
// Returns the number of distinct words.
extern "C" int64_t split_words(const uint8_t* text, const int64_t* text_offsets, int64_t rows,
                               int32_t* values, int64_t* offsets, uint8_t* spellings,
                               int64_t* spelling_offsets) {
  Dictionary dictionary(spellings, spelling_offsets);
  const uint8_t* last = text + text_offsets[rows];
  int64_t words = offsets[0] = 0;
  for (int64_t row = 0; row < rows; ++row) {
    const uint8_t *at = text + text_offsets[row], *end = text + text_offsets[row + 1];
    while (at < end) {
      const uint8_t* word = at;
      uint64_t head = 0;
      if (last - at >= 8) {  // Read eight bytes at once, to avoid a branch for each byte.
        std::memcpy(&head, at, 8);
        at += std::min<int64_t>(bytes_before_space(head), end - at);
        if (at - word < 8) head &= (uint64_t(1) << 8 * (at - word)) - 1;
      }
      for (int shift = 8 * (at - word); at < end && shift < 64 && !is_space(*at); ++at, shift += 8)
        head |= uint64_t(*at) << shift;
      while (at < end && !is_space(*at)) ++at;
      if (at > word) values[words++] = dictionary.index_of(word, at - word, head);
      if (at < end) ++at;
    }
    offsets[row + 1] = words;
  }
  return dictionary.size();
}

// Sums weights[value] * factors[position] over each row.
extern "C" void weighted_sums(const int32_t* values, const int64_t* offsets, int64_t rows,
                              const uint64_t* weights, const uint64_t* factors, uint64_t* sums) {
  for (int64_t row = 0; row < rows; ++row) {
    uint64_t sum = 0;
    for (int64_t at = offsets[row]; at < offsets[row + 1]; ++at)
      sum += weights[values[at]] * factors[at - offsets[row]];
    sums[row] = sum;
  }
}

// Replaces each value v by the whole of the table's row v.
extern "C" void expand_rows(const int32_t* values, const int64_t* offsets, int64_t rows,
                            const int32_t* table, const int64_t* table_offsets, int32_t* out,
                            int64_t* out_offsets) {
  int64_t written = out_offsets[0] = 0;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t at = offsets[row]; at < offsets[row + 1]; ++at) {
      const int64_t* range = table_offsets + values[at];
      for (int64_t part = range[0], end = range[1]; part < end; ++part) out[written++] = table[part];
    }
    out_offsets[row + 1] = written;
  }
}
