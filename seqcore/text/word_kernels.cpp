// The loops that touch every word of a corpus. word_kernels.py calls them and has their fallbacks.

#include <vector>

#include "word_table.h"

namespace {

inline bool is_space(uint8_t byte) { return byte == ' ' || uint8_t(byte - '\t') < 5; }

// Counts the bytes before the first space or control character, looking at all eight at once.
inline int bytes_before_space(uint64_t bytes) {
  constexpr uint64_t ones = 0x0101010101010101u;
  uint64_t low = (bytes - ones * (' ' + 1)) & ~bytes & ones * 0x80;
  return low ? __builtin_ctzll(low) / 8 : 8;
}

// Returns where the word ends. The row ends at `end`, and the buffer at `limit`.
inline const uint8_t* word_end(const uint8_t* at, const uint8_t* end, const uint8_t* limit) {
  for (int step = 16; step == 16 && at < end && limit - at >= 16; at += step) {
    step = bytes_before_space(load8(at));
    step += bytes_before_space(load8(at + 8)) & -(step >> 3);
  }
  at = std::min(at, end);
  while (at < end && !is_space(*at)) ++at;
  return at;
}

// Numbers distinct strings in order of first occurrence, and appends each new one to `bytes`.
class Dictionary {
 public:
  Dictionary(uint8_t* bytes, int64_t* offsets) : bytes_(bytes), offsets_(offsets) {
    offsets[0] = 0;
    resize(1 << 10);
  }

  int32_t size() const { return size_; }
  const WordTable& table() const { return table_; }

  int32_t index_of(const Key& key) {
    Slot& slot = table_.slot_of(key);
    if (slot.number) return slot.number - 1;
    std::memcpy(bytes_ + offsets_[size_], key.word, key.length);
    offsets_[size_ + 1] = offsets_[size_] + key.length;
    slot = {{key.head[0], key.head[1]}, uint32_t(key.length), ++size_};
    if (size_ > table_.capacity / 2) resize(4 * table_.capacity);
    return size_ - 1;
  }

 private:
  void resize(int64_t capacity) {
    slots_.assign(capacity, {});
    table_ = {bytes_, offsets_, slots_.data(), capacity};
    table_.fill(size_);
  }

  uint8_t* bytes_;
  int64_t* offsets_;
  std::vector<Slot> slots_;
  WordTable table_;
  int32_t size_ = 0;
};

// Most rows of a table are short, and copying 16 bytes of each costs less than a loop that the CPU
// cannot predict. So the output needs that much room to spare. The table has `size` values.
template <class T>
inline T* append_row(const T* table, int64_t size, const int64_t* range, T* out) {
  constexpr int64_t at_once = 16 / sizeof(T);
  const int64_t length = range[1] - range[0];
  if (length <= at_once && range[0] + at_once <= size)
    std::memcpy(out, table + range[0], 16);
  else
    std::copy_n(table + range[0], length, out);
  return out + length;
}

}  // namespace

// Splits rows at ASCII white space, and numbers the words. Returns the number of distinct ones.
extern "C" int64_t split_words(const uint8_t* text, const int64_t* text_offsets, int64_t rows,
                               int32_t* values, int64_t* offsets, uint8_t* spellings,
                               int64_t* spelling_offsets) {
  Dictionary dictionary(spellings, spelling_offsets);
  const uint8_t* limit = text + text_offsets[rows];
  Key keys[keys_at_once];
  int64_t words = offsets[0] = 0, numbered = 0;
  auto number_the_keys = [&] {
    for (const Key* key = keys; numbered < words;) values[numbered++] = dictionary.index_of(*key++);
  };
  for (int64_t row = 0; row < rows; ++row) {
    for (const uint8_t *at = text + text_offsets[row], *end = text + text_offsets[row + 1];
         at < end; ++at) {
      const uint8_t* word = at;
      if ((at = word_end(word, end, limit)) == word) continue;
      dictionary.table().prefetch(keys[words++ - numbered] = Key(word, at - word, limit));
      if (words - numbered == keys_at_once) number_the_keys();
    }
    offsets[row + 1] = words;
  }
  number_the_keys();
  return dictionary.size();
}

// Numbers whole strings. Returns the number of distinct ones.
extern "C" int64_t number_strings(const uint8_t* text, const int64_t* text_offsets, int64_t count,
                                  int32_t* values, uint8_t* spellings, int64_t* spelling_offsets) {
  Dictionary dictionary(spellings, spelling_offsets);
  dictionary.table().for_each_key(text, text_offsets, count, [&](int64_t at, const Key& key) {
    values[at] = dictionary.index_of(key);
  });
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

// Returns the summed lengths of the table's rows that `values` name, or -1 if it lacks one.
extern "C" int64_t expanded_size(const int32_t* values, int64_t count, const int64_t* table_offsets,
                                 int64_t table_rows) {
  int64_t size = 0;
  for (const int32_t* value = values; value < values + count; ++value) {
    if (*value < 0 || *value >= table_rows) return -1;
    size += table_offsets[*value + 1] - table_offsets[*value];
  }
  return size;
}

// Replaces each value v by the whole of the table's row v.
extern "C" void expand_rows(const int32_t* values, const int64_t* offsets, int64_t rows,
                            const int32_t* table, const int64_t* table_offsets, int64_t table_size,
                            int32_t* out, int64_t* out_offsets) {
  int32_t* next = out;
  out_offsets[0] = 0;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t at = offsets[row]; at < offsets[row + 1]; ++at)
      next = append_row(table, table_size, table_offsets + values[at], next);
    out_offsets[row + 1] = next - out;
  }
}

// Spells each row's words, with the byte `separator` between them unless it is -1.
extern "C" void join_rows(const int32_t* values, const int64_t* offsets, int64_t rows,
                          const uint8_t* spellings, const int64_t* spelling_offsets,
                          int64_t size, int64_t separator, uint8_t* out, int64_t* out_offsets) {
  uint8_t* next = out;
  out_offsets[0] = 0;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t at = offsets[row]; at < offsets[row + 1]; ++at) {
      next = append_row(spellings, size, spelling_offsets + values[at], next);
      if (separator >= 0) *next++ = separator;
    }
    next -= separator >= 0 && offsets[row] < offsets[row + 1];
    out_offsets[row + 1] = next - out;
  }
}
