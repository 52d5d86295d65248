// An open-addressing hash table of strings, which lie in one buffer as in an Arrow array.

#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);

// A large table does not fit the CPU's cache. So callers make this many keys, which prefetches
// their slots, before they look any of them up.
constexpr int keys_at_once = 64;

inline uint64_t load8(const uint8_t* at) {
  uint64_t value;
  std::memcpy(&value, at, 8);
  return value;
}

// Returns a mask of the first `count` bytes, where `count` may be negative or over eight.
inline uint64_t first_bytes(int64_t count) {
  const int half = 4 * std::clamp<int64_t>(count, 0, 8);  // One shift by 64 would be undefined.
  return ~(~uint64_t(0) << half << half);
}

inline uint64_t mix(uint64_t value) {
  __uint128_t product = __uint128_t(value) * 0x9E3779B97F4A7C15u;
  return uint64_t(product) ^ uint64_t(product >> 64);
}

struct Key {
  const uint8_t* word;
  int64_t length;
  uint64_t head[2];  // The first 16 bytes, padded with zeros.
  uint64_t hash;

  Key() = default;

  // `limit` is the end of the buffer that holds the word.
  Key(const uint8_t* word, int64_t length, const uint8_t* limit) : word(word), length(length) {
    if (limit - word >= 16) {
      head[0] = load8(word) & first_bytes(length);
      head[1] = load8(word + 8) & first_bytes(length - 8);
    } else {
      uint8_t padded[16] = {};
      std::copy(word, word + length, padded);
      head[0] = load8(padded), head[1] = load8(padded + 8);
    }
    hash = mix(mix(head[0] + length) ^ head[1]);
    for (int64_t at = 16; at < length; at += 8)
      hash = mix(hash ^ load8(word + std::min(at, length - 8)));
  }
};

// Most words fit in `head`, so a look-up reads only the slot. string_index.py knows its size.
struct Slot {
  uint64_t head[2];
  uint32_t length;
  int32_t number;  // The string's index plus one, or 0 while the slot is free.
};
static_assert(sizeof(Slot) == 24);

struct WordTable {
  const uint8_t* bytes;
  const int64_t* offsets;
  Slot* slots;
  int64_t capacity;  // A power of two, and more than the number of strings.

  void prefetch(const Key& key) const { __builtin_prefetch(slots + (key.hash & (capacity - 1))); }

  // Returns the key's slot, or else the free one where it belongs.
  Slot& slot_of(const Key& key) const {
    for (uint64_t at = key.hash;; ++at) {
      Slot& slot = slots[at & (capacity - 1)];
      const bool is_alike = (slot.head[0] == key.head[0]) & (slot.head[1] == key.head[1]) &
                            (slot.length == key.length);
      if (is_alike && key.length <= 16) return slot;
      if (!slot.number) return slot;
      if (is_alike && !std::memcmp(bytes + offsets[slot.number - 1], key.word, key.length))
        return slot;
    }
  }

  // Returns the string's index, or -1.
  int32_t index_of(const Key& key) const { return slot_of(key).number - 1; }

  // Calls `visit(index, key)` for each string of an array, with the key's slot prefetched.
  template <class Visit>
  void for_each_key(const uint8_t* text, const int64_t* edges, int64_t count, Visit visit) const {
    Key keys[keys_at_once];
    for (int64_t first = 0; first < count; first += keys_at_once) {
      const int64_t *at = edges + first, size = std::min<int64_t>(keys_at_once, count - first);
      for (int i = 0; i < size; ++i)
        prefetch(keys[i] = Key(text + at[i], at[i + 1] - at[i], text + edges[count]));
      for (int i = 0; i < size; ++i) visit(first + i, keys[i]);
    }
  }

  // Enters the first `count` strings into free slots. Of equal strings, the first one counts.
  void fill(int64_t count) {
    for_each_key(bytes, offsets, count, [&](int32_t index, const Key& key) {
      if (Slot& slot = slot_of(key); !slot.number)
        slot = {{key.head[0], key.head[1]}, uint32_t(key.length), index + 1};
    });
  }
};
