// Spells the lines of an ARPA file. arpa_lines.py has the fallback.

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace {

constexpr int decimals = 7;
constexpr int lines_ahead = 8;  // How early a line's words are prefetched.

// `units` counts the last decimal place, and the number is below 100.
inline char* write_number(int32_t units, char* out) {
  *out = '-', out += units < 0;
  uint32_t size = units < 0 ? -units : units;
  const uint32_t whole = size / 10'000'000;
  *out = '0' + whole / 10, out += whole > 9;
  *out++ = '0' + whole % 10;
  *out++ = '.';
  for (int place = decimals - 1; place >= 0; --place, size /= 10) out[place] = '0' + size % 10;
  return out + decimals;
}

}  // namespace

// `ids` has a row for each of the n-grams' tokens, and `numbers` has one of probabilities and maybe
// one of backoffs. `words` and `out` both have 16 bytes to spare. Returns the bytes written.
extern "C" int64_t write_lines(const int32_t* numbers, int64_t has_backoffs, const int32_t* ids,
                               int64_t order, int64_t count, const char* words,
                               const int64_t* offsets, char* out) {
  char* next = out;
  for (int64_t line = 0; line < count; ++line) {
    next = write_number(numbers[line], next);
    for (int64_t place = 0; place < order; ++place) {
      const int32_t* id = ids + place * count + line;
      if (line + 2 * lines_ahead < count) {
        __builtin_prefetch(offsets + id[2 * lines_ahead]);
        __builtin_prefetch(words + offsets[id[lines_ahead]]);
      }
      const int64_t start = offsets[*id], length = offsets[*id + 1] - start;
      *next++ = place ? ' ' : '\t';
      std::memcpy(next, words + start, 16);
      if (length > 16) std::memcpy(next, words + start, length);
      next += length;
    }
    if (has_backoffs) *next++ = '\t', next = write_number(numbers[count + line], next);
    *next++ = '\n';
  }
  return next - out;
}
