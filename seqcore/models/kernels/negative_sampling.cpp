// word2vec's loss and its gradients. A block's rows are copied once, and then stay in the cache.
#include "vectors.h"

// Mirrored in negative_sampling.py. `centres` and `noise_words` are multiples of 16.
struct NegativeSamplingArguments {
  Index blocks, centres, context, noise_words, words, dim, is_skip_gram;
  double noise_weight, loss_grad;
  const Index *ids, *reach, *noise;
  const float *inputs, *outputs;
  // The loss's derivative by each score. For each centre, the noise words come first.
  float* slopes;  // (blocks, centres, noise_words + targets)
  float *losses, *input_grad, *output_grad;
};

namespace {

using Call = NegativeSamplingArguments;
constexpr int TILE = 8;  // Independent sums, enough to keep the multipliers busy.
constexpr Index CACHE_LINE = 64 / sizeof(float);

// Some columns of some rows of a table, padded with zeros to whole vectors.
struct Rows {
  const Index first, columns, width;
  std::vector<Floats> values;

  Rows(Index count, Index first, Index last)
      : first(first), columns(last - first), width(round_up(columns, LANES)),
        values(count * width / LANES) {}

  float* operator[](Index row) { return (float*)values.data() + row * width; }

  void clear() { std::memset(values.data(), 0, values.size() * sizeof(Floats)); }

  void gather(const float* table, Index dim, const Index* ids, Index count) {
    for (Index row = 0; row < count; row++)
      std::memcpy((*this)[row], table + ids[row] * dim + first, columns * sizeof(float));
  }

  void prefetch(const float* table, Index dim, Index id) const {
    const float* row = table + id * dim + first;
    for (Index d = 0; d < columns; d += CACHE_LINE) __builtin_prefetch(row + d);
    __builtin_prefetch(row + columns - 1);
    asm volatile("");  // GCC drops the calls of a function that only prefetches.
  }

  void add_to(float* table, Index dim, const Index* ids, Index count) {
    for (Index row = 0; row < count; row++) {
      float* __restrict to = table + ids[row] * dim + first;
      const float* __restrict from = (*this)[row];
      for (Index d = 0; d < columns; d++) to[d] += from[d];
    }
  }
};

inline void add_scaled(float* to, const float* from, float factor, Index width) {
  for (Index d = 0; d < width; d += LANES) store(to + d, load(to + d) + load(from + d) * factor);
}

inline float dot(const float* a, const float* b, Index width) {
  Floats total{};
  for (Index d = 0; d < width; d += LANES) total += load(a + d) * load(b + d);
  return sum_of(total);
}

// The dot products of x with LANES consecutive rows.
inline Floats dots(const float* x, const float* rows, Index width) {
  Floats sums[LANES] = {};
  for (Index d = 0; d < width; d += LANES)
#pragma GCC unroll 16
    for (int row = 0; row < LANES; row++) sums[row] += load(x + d) * load(rows + row * width + d);
  const Bits even = lane_numbers() * 2;
#pragma GCC unroll 4
  for (int left = LANES / 2; left; left /= 2)
#pragma GCC unroll 8
    for (int row = 0; row < left; row++) {
      const Floats a = sums[2 * row], b = sums[2 * row + 1];
      sums[row] = __builtin_shuffle(a, b, even) + __builtin_shuffle(a, b, even + 1);
    }
  return sums[0];
}

// to[i] = the sum over k of factors[i * i_step + k * k_step] * from[k].
void multiply(Rows& to, Index count, const float* factors, Index i_step, Index k_step, Rows& from,
              Index terms) {
  for (Index i = 0; i < count; i += TILE)
    for (Index d = 0; d < to.width; d += LANES) {
      Floats sums[TILE] = {};
      for (Index k = 0; k < terms; k++) {
        const Floats term = load(from[k] + d);
#pragma GCC unroll 8
        for (int t = 0; t < TILE; t++) sums[t] += term * factors[(i + t) * i_step + k * k_step];
      }
#pragma GCC unroll 8
      for (int t = 0; t < TILE; t++) store(to[i + t] + d, sums[t]);
    }
}

// log(1 + x) for x from 0 to 1, by the series of 2 atanh(x / (2 + x)).
inline Floats log1p_of(Floats x) {
  const Floats z = x / (2 + x);
  Floats series = all(1.f / 13);
#pragma GCC unroll 6
  for (float term : {1.f / 11, 1.f / 9, 1.f / 7, 1.f / 5, 1.f / 3, 1.f})
    series = series * (z * z) + term;
  return 2 * z * series;
}

// One thread's view of a block, for a range of the tables' columns.
//
// A centre's input is the mean of its neighbours (CBOW) or its own vector (skip-gram). Its targets
// are the other of the two. Rows are numbered by their position in the block.
class Block {
 public:
  Block(const Call& call, Index first, Index last)
      : call(call), length(call.centres + 2 * call.context),
        target_margin(call.is_skip_gram ? call.context : 0),
        target_rows(call.centres + 2 * target_margin),
        scores(call.noise_words + 2 * target_margin + 1), inputs(length, first, last),
        targets(target_rows, first, last), noise(call.noise_words, first, last),
        hidden(call.centres, first, last), weights(call.centres * scores) {}

  void select(Index block) {
    has_next = block + 1 < call.blocks;
    ids = call.ids + block * length;
    reach = call.reach + block * call.centres * 2;
    noise_ids = call.noise + block * call.noise_words;
    slopes = call.slopes + block * call.centres * scores;
  }

  float loss() {
    read_inputs(), read_outputs();
    std::fill(weights.begin(), weights.end(), 0.f);
    std::fill_n(slopes, weights.size(), 0.f);
    for (Index c = 0; c < call.centres; c++) {
      prefetch_word(call.outputs, c), prefetch_noise(call.outputs, c);
      const Index examples = call.is_skip_gram ? neighbours(c) : neighbours(c) > 0;
      for (Index n = 0; n < call.noise_words; n += LANES) {
        store(slopes + c * scores + n, dots(hidden[c], noise[n], hidden.width));
        store(&weights[c * scores + n], all(examples * call.noise_weight));
      }
      for_targets(c, [&](Index row, Index score) {
        slopes[score] = -dot(hidden[c], targets[row], hidden.width);
        weights[score] = -1;  // The sign says that the score was negated.
      });
    }
    Floats total{};
    for (size_t at = 0; at < weights.size(); at += LANES) {
      const Floats x = load(slopes + at), weight = load(&weights[at]);
      const Floats small = exp_of(-larger(x, -x));
      total += larger(weight, -weight) * (larger(x, Floats{}) + log1p_of(small));
      store(slopes + at, weight * (x > 0 ? all(1) : small) / (1 + small));
    }
    return sum_of(total);
  }

  void add_input_grad() {
    read_outputs();
    multiply(hidden, call.centres, slopes, scores, 1, noise, call.noise_words);
    inputs.clear();
    for (Index c = 0; c < call.centres; c++) {
      prefetch_word(call.outputs, c), prefetch_noise(call.outputs, c);
      for_targets(c, [&](Index row, Index score) {
        add_scaled(hidden[c], targets[row], slopes[score], hidden.width);
      });
      prefetch_word(call.input_grad, c);
      for_inputs(c, [&](Index row, float share) {
        add_scaled(inputs[row], hidden[c], share * call.loss_grad, hidden.width);
      });
    }
    inputs.add_to(call.input_grad, call.dim, ids + target_margin, length - 2 * target_margin);
  }

  void add_output_grad() {
    read_inputs(call.loss_grad);
    multiply(noise, call.noise_words, slopes, 1, scores, hidden, call.centres);
    targets.clear();
    for (Index c = 0; c < call.centres; c++) {
      prefetch_word(call.output_grad, c), prefetch_noise(call.output_grad, c);
      for_targets(c, [&](Index row, Index score) {
        add_scaled(targets[row], hidden[c], slopes[score], hidden.width);
      });
    }
    noise.add_to(call.output_grad, call.dim, noise_ids, call.noise_words);
    targets.add_to(call.output_grad, call.dim, target_ids(), target_rows);
  }

 private:
  const Call& call;
  const Index length, target_margin, target_rows, scores;
  Rows inputs, targets, noise, hidden;
  std::vector<float> weights;
  const Index *ids, *reach, *noise_ids;
  float* slopes;
  bool has_next;

  Index neighbours(Index c) const { return reach[2 * c] + reach[2 * c + 1]; }
  const Index* target_ids() const { return ids + call.context - target_margin; }

  // Waiting for rows would take half of the time, so each centre asks for some of the next block's.
  // That block's first ids are this one's last, and so are in the cache.
  void prefetch_word(const float* table, Index c) const {
    if (has_next) hidden.prefetch(table, call.dim, ids[length + 2 * call.context + c]);
  }

  void prefetch_noise(const float* table, Index c) const {
    for (Index n = c; has_next && n < call.noise_words; n += call.centres)
      hidden.prefetch(table, call.dim, noise_ids[call.noise_words + n]);
  }

  // Visits the offsets from a centre to its neighbours, or else only to itself.
  template <class Visit>
  void for_offsets(Index c, bool of_neighbours, Visit visit) const {
    if (of_neighbours)
      for (Index n = 0; n < neighbours(c); n++) visit(n - reach[2 * c] + (n >= reach[2 * c]));
    else if (neighbours(c))
      visit(0);
  }

  template <class Visit>
  void for_inputs(Index c, Visit visit) const {
    const float share = call.is_skip_gram ? 1 : 1.f / std::max<Index>(neighbours(c), 1);
    for_offsets(c, !call.is_skip_gram,
                [&](Index offset) { visit(c + call.context - target_margin + offset, share); });
  }

  template <class Visit>
  void for_targets(Index c, Visit visit) const {
    const Index middle = c * scores + call.noise_words + target_margin;
    for_offsets(c, call.is_skip_gram,
                [&](Index offset) { visit(c + target_margin + offset, middle + offset); });
  }

  void read_inputs(float factor = 1) {
    inputs.gather(call.inputs, call.dim, ids + target_margin, length - 2 * target_margin);
    hidden.clear();
    for (Index c = 0; c < call.centres; c++) {
      prefetch_word(call.inputs, c);
      for_inputs(c, [&](Index row, float share) {
        add_scaled(hidden[c], inputs[row], share * factor, hidden.width);
      });
    }
  }

  void read_outputs() {
    targets.gather(call.outputs, call.dim, target_ids(), target_rows);
    noise.gather(call.outputs, call.dim, noise_ids, call.noise_words);
  }
};

}  // namespace

extern "C" void negative_sampling_loss(const Call* call, int, int threads) {
#pragma omp parallel num_threads(threads)
  {
    Block block(*call, 0, call->dim);
#pragma omp for schedule(dynamic, 32)
    for (Index at = 0; at < call->blocks; at++) block.select(at), call->losses[at] = block.loss();
  }
}

// Each task owns some columns of one table's gradient, and adds the blocks to them in order. So no
// thread needs a lock or a copy of a table.
extern "C" void negative_sampling_gradients(const Call* call, int, int threads) {
  constexpr Index FEWEST_COLUMNS = 32;  // Narrower slices would share most of their cache lines.
  const Index dim = call->dim, wanted = std::max(threads / 2, 1);
  const Index columns = round_up((dim + wanted - 1) / wanted, FEWEST_COLUMNS);
  const Index tasks = 2 * ((dim + columns - 1) / columns);
#pragma omp parallel for num_threads(threads)
  for (Index task = 0; task < tasks; task++) {
    const Index first = task / 2 * columns, last = std::min(first + columns, dim);
    float* grad = task % 2 ? call->output_grad : call->input_grad;
    for (Index word = 0; word < call->words; word++)
      std::fill(grad + word * dim + first, grad + word * dim + last, 0.f);
    Block block(*call, first, last);
    for (Index at = 0; at < call->blocks; at++) {
      block.select(at);
      task % 2 ? block.add_output_grad() : block.add_input_grad();
    }
  }
}
