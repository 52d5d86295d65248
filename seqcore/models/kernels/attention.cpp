// Attention over packed rows. A thread takes one head of one row, LANES queries at a time. Scores
// are stored as (keys, queries), so that each query's softmax stays within one SIMD lane.
#include "vectors.h"

// Mirrored in attention.py.
struct RowArguments {
  const Index *indices, *lengths;
  Index longest;
};

struct AttentionArguments {
  const void *queries, *keys, *values;
  Index query_stride, key_stride, value_stride;
  RowArguments query_layout, key_layout;
  Index rows, heads, width, is_causal;
  // In the backward pass, `output` is the gradient of the output.
  void *output, *query_grad, *key_grad, *value_grad;
};

namespace {

constexpr int TILE = LANES < 8 ? LANES : 8;  // Enough sums in flight to hide an FMA's latency.

// out (rows, width) = a (rows, depth) times b (depth, width). Rows are rounded up to a TILE.
template <bool accumulates>
inline void multiply(float* out, const float* a, Index a_row, Index a_depth, const float* b,
                     Index rows, Index depth, Index width) {
  for (Index row = 0; row < rows; row += TILE)
    for (Index column = 0; column < width; column += LANES) {
      float* corner = out + row * width + column;
      Floats sums[TILE];
#pragma GCC unroll 8
      for (int i = 0; i < TILE; i++) sums[i] = accumulates ? load(corner + i * width) : Floats{};
      for (Index k = 0; k < depth; k++) {
        Floats factor = load(b + k * width + column);
#pragma GCC unroll 8
        for (int i = 0; i < TILE; i++) sums[i] += a[(row + i) * a_row + k * a_depth] * factor;
      }
#pragma GCC unroll 8
      for (int i = 0; i < TILE; i++) store(corner + i * width, sums[i]);
    }
}

// Transposes (LANES, width), by interleaving the halves of each square log2(LANES) times.
inline void transpose(float* out, const float* in, Index width) {
  const Bits low = lane_numbers() / 2 + lane_numbers() % 2 * LANES, high = low + LANES / 2;
  for (Index column = 0; column < width; column += LANES) {
    Floats square[LANES], next[LANES];
#pragma GCC unroll 16
    for (int i = 0; i < LANES; i++) square[i] = load(in + i * width + column);
#pragma GCC unroll 4
    for (int round = 1; round < LANES; round *= 2) {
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
  explicit Head(const AttentionArguments& call)
      : call(call), width(call.width), scale(1 / std::sqrt(float(width))) {
    Index max_keys = round_up(call.key_layout.longest, LANES);
    memory.resize(((4 * max_keys + 4 * LANES) * width + 2 * max_keys * LANES) / LANES);
    float* free = (float*)memory.data();
    auto take = [&](Index size) { return (free += size) - size; };
    for (float** each : {&keys, &values, &key_grad, &value_grad}) *each = take(max_keys * width);
    for (float** each : {&queries, &output_grad, &transposed, &result}) *each = take(LANES * width);
    for (float** each : {&weights, &score_grad}) *each = take(max_keys * LANES);
  }

  void move_to(Index row, Index head) {
    query_indices = call.query_layout.indices + row * call.query_layout.longest;
    key_indices = call.key_layout.indices + row * call.key_layout.longest;
    query_count = call.query_layout.lengths[row], key_count = call.key_layout.lengths[row];
    column = head * width;
  }

  void forward() {
    if (query_count == 1 && !call.is_causal) return forward_one_query();
    read_keys();
    for (Index first = 0; first < query_count; first += LANES) {
      Index count = std::min<Index>(LANES, query_count - first), visible = softmax(first, count);
      multiply<false>(result, weights, 1, LANES, values, count, visible, width);
      write(call.output, result, query_indices + first, count, 1);
    }
  }

  void backward() {
    read_keys();
    for (float* to : {key_grad, value_grad}) std::fill_n(to, round_up(key_count, TILE) * width, 0);
    for (Index first = 0; first < query_count; first += LANES) {
      Index count = std::min<Index>(LANES, query_count - first), visible = softmax(first, count);
      read(output_grad, call.output, call.heads * width, query_indices + first, count, 1);
      transpose(transposed, output_grad, width);
      multiply<false>(score_grad, values, width, 1, transposed, visible, width, LANES);
      Floats mean{};
      for (Index at = 0; at < visible * LANES; at += LANES)
        mean += load(weights + at) * load(score_grad + at);
      for (Index at = 0; at < visible * LANES; at += LANES)
        store(score_grad + at, load(weights + at) * (load(score_grad + at) - mean));
      multiply<true>(value_grad, weights, LANES, 1, output_grad, visible, count, width);
      multiply<true>(key_grad, score_grad, LANES, 1, queries, visible, count, width);
      multiply<false>(result, score_grad, 1, LANES, keys, count, visible, width);
      write(call.query_grad, result, query_indices + first, count, scale);
    }
    write(call.key_grad, key_grad, key_indices, key_count, 1);
    write(call.value_grad, value_grad, key_indices, key_count, 1);
  }

 private:
  const AttentionArguments& call;
  const Index width;
  const float scale;
  // Past a row's end, the buffers hold stale values, which are never summed or written out.
  std::vector<Floats> memory;
  float *keys, *values, *key_grad, *value_grad, *queries, *output_grad, *transposed, *result;
  float *weights, *score_grad;
  const Index *query_indices, *key_indices;
  Index query_count, key_count, column;

  const T* token(const void* tokens, Index stride, Index index) const {
    return (const T*)tokens + index * stride + column;
  }

  void read(float* to, const void* tokens, Index stride, const Index* indices, Index count,
            float factor) const {
    for (Index i = 0; i < count; i++) {
      const T* from = token(tokens, stride, indices[i]);
      for (Index d = 0; d < width; d += LANES) store(to + i * width + d, load(from + d) * factor);
    }
  }

  void write(void* tokens, const float* from, const Index* indices, Index count,
             float factor) const {
    for (Index i = 0; i < count; i++) {
      T* to = (T*)token(tokens, call.heads * width, indices[i]);
      for (Index d = 0; d < width; d += LANES) store(to + d, load(from + i * width + d) * factor);
    }
  }

  void read_keys() {
    read(keys, call.keys, call.key_stride, key_indices, key_count, 1);
    read(values, call.values, call.value_stride, key_indices, key_count, 1);
  }

  // Fills `queries` and `weights` for a block of queries, and returns how many keys it sees.
  Index softmax(Index first, Index count) {
    Index visible = call.is_causal ? first + count : key_count;
    read(queries, call.queries, call.query_stride, query_indices + first, count, scale);
    transpose(transposed, queries, width);
    multiply<false>(weights, keys, width, 1, transposed, visible, width, LANES);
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
    Floats inverse_total = 1 / total;
    for (float* at = weights; at < end; at += LANES) store(at, load(at) * inverse_total);
    return visible;
  }

  // Decoding has one query, which would fill one SIMD lane, so this vectorises over the keys.
  void forward_one_query() {
    read(queries, call.queries, call.query_stride, query_indices, 1, scale);
    float top = VERY_LOW;
    std::fill_n(weights, round_up(key_count, LANES), VERY_LOW);
    for (Index key = 0; key < key_count; key++) {
      const T* from = token(call.keys, call.key_stride, key_indices[key]);
      // A beam's tokens are scattered over the cache, so the processor cannot prefetch them itself.
      for (Index d = 0; d < width; d += 64 / sizeof(T))
        __builtin_prefetch(token(call.values, call.value_stride, key_indices[key]) + d);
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
        sum += weights[key] * load(token(call.values, call.value_stride, key_indices[key]) + d);
      store(result + d, sum);
    }
    write(call.output, result, query_indices, 1, 1 / sum_of(total));
  }
};

template <class T>
void attend(const AttentionArguments& call, int threads) {
#pragma omp parallel num_threads(threads)
  {
    Head<T> head(call);
#pragma omp for schedule(dynamic, 16)
    for (Index task = 0; task < call.rows * call.heads; task++) {
      head.move_to(task / call.heads, task % call.heads);
      call.query_grad ? head.backward() : head.forward();
    }
  }
}

}  // namespace

extern "C" void attend(const AttentionArguments* call, int is_bf16, int threads) {
  is_bf16 ? attend<Bf16>(*call, threads) : attend<float>(*call, threads);
}
