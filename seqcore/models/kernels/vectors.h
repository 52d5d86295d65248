// SIMD vectors of the processor's width, in GCC's portable notation. All arithmetic is in fp32.
#pragma once
#include <omp.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <vector>

#if defined(__AVX512F__)
constexpr int LANES = 16;
#elif defined(__AVX2__)
constexpr int LANES = 8;
#else
constexpr int LANES = 4;
#endif

using Index = int64_t;
typedef float Floats __attribute__((vector_size(4 * LANES)));
typedef uint32_t Bits __attribute__((vector_size(4 * LANES)));
typedef uint16_t Halves __attribute__((vector_size(2 * LANES)));

struct Bf16 {
  uint16_t bits;
};

// Replaces minus infinity, for which the difference of two values would be NaN.
constexpr float VERY_LOW = -1e30f;

inline Index round_up(Index n, Index unit) { return (n + unit - 1) / unit * unit; }

inline Floats all(float value) { return value - Floats{}; }

inline Bits lane_numbers() {
  Bits numbers{};
#pragma GCC unroll 16
  for (int lane = 0; lane < LANES; lane++) numbers[lane] = lane;
  return numbers;
}

inline Floats load(const float* from) {
  Floats v;
  std::memcpy(&v, from, sizeof v);
  return v;
}

inline Floats load(const Bf16* from) {
  Halves halves;
  std::memcpy(&halves, from, sizeof halves);
  return (Floats)(__builtin_convertvector(halves, Bits) << 16);
}

inline void store(float* to, Floats v) { std::memcpy(to, &v, sizeof v); }

inline void store(Bf16* to, Floats v) {
  Bits bits = (Bits)v;
  Bits nearest_even = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
  Halves halves = __builtin_convertvector(nearest_even, Halves);
  std::memcpy(to, &halves, sizeof halves);
}

inline Floats larger(Floats a, Floats b) { return a > b ? a : b; }

inline float sum_of(Floats v) {
#pragma GCC unroll 4
  for (int gap = LANES / 2; gap; gap /= 2) v += __builtin_shuffle(v, lane_numbers() ^ gap);
  return v[0];
}

inline float max_of(Floats v) {
#pragma GCC unroll 4
  for (int gap = LANES / 2; gap; gap /= 2) v = larger(v, __builtin_shuffle(v, lane_numbers() ^ gap));
  return v[0];
}

// exp(x) for x <= 0, as a power of two times a Taylor series. Below -50 it is 0, which keeps slow
// subnormal numbers out of later products.
inline Floats exp_of(Floats x) {
  const float rounder = 0x1.8p23f + 127;  // Leaves a biased exponent in a sum's lowest bits.
  Floats shifted = x * 1.44269504f + rounder, power = shifted - rounder;
  Floats r = x - power * 0.693359375f + power * 2.12194440e-4f;
  Floats series = all(1.f / 720);
#pragma GCC unroll 6
  for (float term : {1.f / 120, 1.f / 24, 1.f / 6, 0.5f, 1.f, 1.f}) series = series * r + term;
  return x < -50.f ? Floats{} : series * (Floats)((Bits)shifted << 23);
}
