// Attention over packed rows. A thread takes one head of one row, LANES queries at a time.
// Scores are held as (keys, queries), so that each query's softmax stays within its own lane.
#include "vectors.h"

// Mirrored in attention.py.
struct Rows {
  const Index *places, *lengths;
  Index longest;
};

struct Attention {
  const void *queries, *keys, *values;
  Index query_stride, key_stride, value_stride;
  Rows asking, seen;
  Index rows, heads, width, is_causal;
  void *mixed, *query_grad, *key_grad, *value_grad;  // Going back, `mixed` is its gradient.
};

namespace {

constexpr int TILE = LANES < 8 ? LANES : 8;  // Enough sums in flight to hide an FMA's latency.

// out (rows, width) = a (rows, depth) times b (depth, width). Rows are rounded up to a TILE.
template <bool adds>
inline void multiply(float* out, const float* a, Index a_row, Index a_depth, const float* b,
                     Index rows, Index depth, Index width) {
  for (Index row = 0; row < rows; row += TILE)
    for (Index column = 0; column < width; column += LANES) {
      float* corner = out + row * width + column;
      Floats sums[TILE];
#pragma GCC unroll 8
      for (int i = 0; i < TILE; i++) sums[i] = adds ? load(corner + i * width) : Floats{};
      for (Index k = 0; k < depth; k++) {
        Floats factor = load(b + k * width + column);
#pragma GCC unroll 8
        for (int i = 0; i < TILE; i++) sums[i] += a[(row + i) * a_row + k * a_depth] * factor;
      }
#pragma GCC unroll 8
      for (int i = 0; i < TILE; i++) store(corner + i * width, sums[i]);
    }
}

// (LANES, width) to (width, LANES). Interleaving a square's halves log2(LANES) times turns it.
inline void transpose(float* out, const float* in, Index width) {
  const Bits low = lane_numbers() / 2 + lane_numbers() % 2 * LANES, high = low + LANES / 2;
  for (Index column = 0; column < width; column += LANES) {
    Floats square[LANES], next[LANES];
#pragma GCC unroll 16
    for (int i = 0; i < LANES; i++) square[i] = load(in + i * width + column);
#pragma GCC unroll 4
    for (int turn = 1; turn < LANES; turn *= 2) {
#pragma GCC unroll 16
      for (int i = 0; i < LANES; i++)
        next[i] = __builtin_shuffle(square[i / 2], square[i / 2 + LANES / 2], i % 2 ? high : low);
#pragma GCC unroll 16
      for (int i = 0; i < LANES; i++) square[i] = next[i];
    }
#pragma GCC unroll 16
    for (int i = 0; i < LANES; i++) store(out + (column + i) * LANES, square[i]);
  }
}

template <class T>
class Head {
 public:
  explicit Head(const Attention& call)
      : call(call), width(call.width), scale(1 / std::sqrt(float(width))) {
    Index most_keys = round_up(call.seen.longest, LANES);
    memory.resize(((4 * most_keys + 4 * LANES) * width + 2 * most_keys * LANES) / LANES);
    float* free = (float*)memory.data();
    auto take = [&](Index size) { return (free += size) - size; };
    for (float** each : {&keys, &values, &key_grad, &value_grad}) *each = take(most_keys * width);
    for (float** each : {&queries, &mixed_grad, &turned, &result}) *each = take(LANES * width);
    for (float** each : {&weights, &score_grad}) *each = take(most_keys * LANES);
  }

  void move_to(Index row, Index head) {
    query_places = call.asking.places + row * call.asking.longest;
    key_places = call.seen.places + row * call.seen.longest;
    query_count = call.asking.lengths[row], key_count = call.seen.lengths[row];
    column = head * width;
  }

  void forward() {
    if (query_count == 1 && !call.is_causal) return forward_one_query();
    read_keys();
    for (Index first = 0; first < query_count; first += LANES) {
      Index count = std::min<Index>(LANES, query_count - first), visible = weigh(first, count);
      multiply<false>(result, weights, 1, LANES, values, count, visible, width);
      write(call.mixed, result, query_places + first, count, 1);
    }
  }

  void backward() {
    read_keys();
    for (float* each : {key_grad, value_grad}) std::fill_n(each, round_up(key_count, TILE) * width, 0);
    for (Index first = 0; first < query_count; first += LANES) {
      Index count = std::min<Index>(LANES, query_count - first), visible = weigh(first, count);
      read(mixed_grad, call.mixed, call.heads * width, query_places + first, count, 1);
      transpose(turned, mixed_grad, width);
      multiply<false>(score_grad, values, width, 1, turned, visible, width, LANES);
      Floats mean{};
      for (Index at = 0; at < visible * LANES; at += LANES)
        mean += load(weights + at) * load(score_grad + at);
      for (Index at = 0; at < visible * LANES; at += LANES)
        store(score_grad + at, load(weights + at) * (load(score_grad + at) - mean));
      multiply<true>(value_grad, weights, LANES, 1, mixed_grad, visible, count, width);
      multiply<true>(key_grad, score_grad, LANES, 1, queries, visible, count, width);
      multiply<false>(result, score_grad, 1, LANES, keys, count, visible, width);
      write(call.query_grad, result, query_places + first, count, scale);
    }
    write(call.key_grad, key_grad, key_places, key_count, 1);
    write(call.value_grad, value_grad, key_places, key_count, 1);
  }

 private:
  const Attention& call;
  const Index width;
  const float scale;
  // Past a row's end the buffers hold leftovers. No sum runs over those, and none is written out.
  std::vector<Floats> memory;
  float *keys, *values, *key_grad, *value_grad, *queries, *mixed_grad, *turned, *result;
  float *weights, *score_grad;
  const Index *query_places, *key_places;
  Index query_count, key_count, column;

  const T* token(const void* tokens, Index stride, Index place) const {
    return (const T*)tokens + place * stride + column;
  }

  void read(float* to, const void* tokens, Index stride, const Index* places, Index count,
            float factor) const {
    for (Index i = 0; i < count; i++) {
      const T* from = token(tokens, stride, places[i]);
      for (Index d = 0; d < width; d += LANES) store(to + i * width + d, load(from + d) * factor);
    }
  }

  void write(void* tokens, const float* from, const Index* places, Index count, float factor) const {
    for (Index i = 0; i < count; i++) {
      T* to = (T*)token(tokens, call.heads * width, places[i]);
      for (Index d = 0; d < width; d += LANES) store(to + d, load(from + i * width + d) * factor);
    }
  }

  void read_keys() {
    read(keys, call.keys, call.key_stride, key_places, key_count, 1);
    read(values, call.values, call.value_stride, key_places, key_count, 1);
  }

  // Fills `queries` and `weights` for a block of queries, and returns how many keys it sees.
  Index weigh(Index first, Index count) {
    Index visible = call.is_causal ? first + count : key_count;
    read(queries, call.queries, call.query_stride, query_places + first, count, scale);
    transpose(turned, queries, width);
    multiply<false>(weights, keys, width, 1, turned, visible, width, LANES);
    if (call.is_causal)
      for (Index key = first + 1; key < visible; key++) {
        float* scores = weights + key * LANES;
        store(scores, lane_numbers() < uint32_t(key - first) ? all(VERY_LOW) : load(scores));
      }
    Floats top = all(VERY_LOW), total{};
    float* end = weights + visible * LANES;
    for (float* at = weights; at < end; at += LANES) top = larger(top, load(at));
    for (float* at = weights; at < end; at += LANES) {
      store(at, exp_of(load(at) - top));
      total += load(at);
    }
    Floats share = 1 / total;
    for (float* at = weights; at < end; at += LANES) store(at, load(at) * share);
    return visible;
  }

  // A step of decoding would fill one lane, so here the lanes run along the keys.
  void forward_one_query() {
    read(queries, call.queries, call.query_stride, query_places, 1, scale);
    float top = VERY_LOW;
    std::fill_n(weights, round_up(key_count, LANES), VERY_LOW);
    for (Index key = 0; key < key_count; key++) {
      const T* from = token(call.keys, call.key_stride, key_places[key]);
      // A beam's tokens lie scattered, so the processor cannot guess which come next.
      for (Index d = 0; d < width; d += 64 / sizeof(T))
        __builtin_prefetch(token(call.values, call.value_stride, key_places[key]) + d);
      Floats products{};
      for (Index d = 0; d < width; d += LANES) products += load(from + d) * load(queries + d);
      top = std::max(top, weights[key] = sum_of(products));
    }
    Floats total{};
    for (Index key = 0; key < key_count; key += LANES) {
      store(weights + key, exp_of(load(weights + key) - top));
      total += load(weights + key);
    }
    for (Index d = 0; d < width; d += LANES) {
      Floats sum{};
      for (Index key = 0; key < key_count; key++)
        sum += weights[key] * load(token(call.values, call.value_stride, key_places[key]) + d);
      store(result + d, sum);
    }
    write(call.mixed, result, query_places, 1, 1 / sum_of(total));
  }
};

template <class T>
void attend(const Attention& call, int threads) {
#pragma omp parallel num_threads(threads)
  {
    Head<T> head(call);
#pragma omp for schedule(dynamic, 16)
    for (Index unit = 0; unit < call.rows * call.heads; unit++) {
      head.move_to(unit / call.heads, unit % call.heads);
      call.query_grad ? head.backward() : head.forward();
    }
  }
}

}  // namespace

extern "C" void attend(const Attention* call, int is_bf16, int threads) {
  is_bf16 ? attend<Bf16>(*call, threads) : attend<float>(*call, threads);
}
