// Looks up strings in a table that is built once. string_index.py has the fallback.

#include "word_table.h"

extern "C" void fill_index(const uint8_t* bytes, const int64_t* offsets, Slot* slots,
                           int64_t capacity, int64_t count) {
  WordTable{bytes, offsets, slots, capacity}.fill(count);
}

extern "C" void find_in_index(const uint8_t* bytes, const int64_t* offsets, Slot* slots,
                              int64_t capacity, const uint8_t* text, const int64_t* text_offsets,
                              int64_t count, int32_t* found) {
  const WordTable table{bytes, offsets, slots, capacity};
  table.for_each_key(text, text_offsets, count,
                     [&](int64_t at, const Key& key) { found[at] = table.index_of(key); });
}
