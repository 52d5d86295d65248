// The loops that touch every byte of a corpus. byte_kernels.py calls them and has their fallbacks.

#include <cstdint>
#include <cstring>

#define XXH_INLINE_ALL
#include <arrow/vendored/xxhash/xxhash.h>

// Writes the offset of each occurrence of `byte`, and returns how many there are.
extern "C" int64_t find_byte(const uint8_t* text, int64_t size, int64_t byte, int64_t* offsets) {
  int64_t count = 0;
  for (const uint8_t *at = text, *end = text + size; at < end; ++at) {
    if (!(at = static_cast<const uint8_t*>(std::memchr(at, byte, end - at)))) break;
    offsets[count++] = at - text;
  }
  return count;
}

extern "C" void hash_64(const uint8_t* text, const int64_t* offsets, int64_t count, uint64_t* out) {
  for (int64_t at = 0; at < count; ++at)
    out[at] = XXH3_64bits(text + offsets[at], offsets[at + 1] - offsets[at]);
}

// Writes two rows. They hold the halves of xxHash's big-endian digest, read as little-endian.
extern "C" void hash_128(const uint8_t* text, const int64_t* offsets, int64_t count, uint64_t* out) {
  for (int64_t at = 0; at < count; ++at) {
    const XXH128_hash_t hash = XXH3_128bits(text + offsets[at], offsets[at + 1] - offsets[at]);
    out[at] = __builtin_bswap64(hash.high64);
    out[count + at] = __builtin_bswap64(hash.low64);
  }
}
