// Computes each token's loss, and overwrites its logits with their gradient while they are cached.
#include "vectors.h"

// Mirrored in softmax.py.
struct SoftmaxLossArguments {
  void* logits;  // (copies, tokens, vocabulary)
  const Index* targets;
  float* losses;  // (tokens, 2): the loss, and the negative log-likelihood.
  Index copies, tokens, vocabulary, ignored;
  double smoothing, consistency;
};

namespace {

// One token's logits and probabilities, padded to whole SIMD vectors.
struct Prediction {
  std::vector<Floats> logits, exps;
  float inverse_total, log_total, mean_logit;

  explicit Prediction(Index size) : logits(round_up(size, LANES) / LANES), exps(logits.size()) {}

  template <class T>
  void read(const T* from, Index size) {
    const Index whole = size / LANES;
    Floats *z = logits.data(), *e = exps.data(), sum{}, top = all(VERY_LOW), total{};
    for (Index i = 0; i < whole; i++) {
      Floats v = z[i] = load(from + i * LANES);
      sum += v, top = larger(top, v);
    }
    if (uint32_t rest = size % LANES) {
      T tail[LANES]{};
      std::copy_n(from + whole * LANES, rest, tail);
      z[whole] = lane_numbers() < rest ? load(tail) : all(VERY_LOW);
      sum += load(tail), top = larger(top, z[whole]);
    }
    const float highest = max_of(top);
    for (Index i = 0, end = logits.size(); i < end; i++) total += e[i] = exp_of(z[i] - highest);
    inverse_total = 1 / sum_of(total);
    log_total = highest + std::log(sum_of(total));
    mean_logit = sum_of(sum) / size;
  }

  Floats probabilities(Index i) const { return exps[i] * inverse_total; }
  float logit(Index token) const { return logits[token / LANES][token % LANES]; }
};

// Writes gradient(i) for every SIMD vector i, and subtracts `target_mass` at the target.
template <class T, class Gradient>
void write(T* to, Index size, Index target, float target_mass, Gradient gradient) {
  auto put = [&](Index i, Floats v) {
    T tail[LANES];
    store(tail, v);
    std::copy_n(tail, std::min<Index>(LANES, size - i * LANES), to + i * LANES);
  };
  for (Index i = 0; i < size / LANES; i++) store(to + i * LANES, gradient(i));
  if (size % LANES) put(size / LANES, gradient(size / LANES));
  Floats at_target = gradient(target / LANES);
  at_target[target % LANES] -= target_mass;
  put(target / LANES, at_target);
}

template <class T>
void softmax_loss(const SoftmaxLossArguments& call, int threads) {
  const Index size = call.vocabulary, copies = call.copies;
  const float smoothing = call.smoothing, uniform = smoothing / size;
  const float kl_weight = call.consistency / 2;
#pragma omp parallel num_threads(threads)
  {
    std::vector<Prediction> predictions(copies, Prediction(size));
#pragma omp for schedule(dynamic, 8)
    for (Index token = 0; token < call.tokens; token++) {
      const Index target = call.targets[token];
      float loss = 0, nll = 0;
      auto row = [&](Index copy) { return (T*)call.logits + (copy * call.tokens + token) * size; };
      for (Index copy = 0; copy < copies && target != call.ignored; copy++) {
        Prediction& p = predictions[copy];
        p.read(row(copy), size);
        nll += (p.log_total - p.logit(target)) / copies;
        loss +=
            (p.log_total - (1 - smoothing) * p.logit(target) - smoothing * p.mean_logit) / copies;
      }
      for (Index copy = 0; copy < copies; copy++) {
        const Prediction &p = predictions[copy], &q = predictions[copies - 1 - copy];
        if (target == call.ignored) {
          std::fill_n(row(copy), size, T{});
        } else if (copies == 1) {
          write(row(copy), size, target, 1 - smoothing,
                [&](Index i) { return p.probabilities(i) - uniform; });
        } else {
          // KL(p, q) + KL(q, p) is the sum, over both copies, of the expected gap in logits.
          auto gap = [&](Index i) { return p.logits[i] - q.logits[i]; };
          Floats gaps{};
          for (Index i = 0, end = p.exps.size(); i < end; i++) gaps += p.exps[i] * gap(i);
          const float mean_gap = sum_of(gaps) * p.inverse_total;
          loss += kl_weight * mean_gap;
          write(row(copy), size, target, (1 - smoothing) / 2, [&](Index i) {
            Floats probs = p.probabilities(i);
            return (probs - uniform) / 2 +
                   kl_weight * (probs * (1 + gap(i) - mean_gap) - q.probabilities(i));
          });
        }
      }
      call.losses[2 * token] = loss, call.losses[2 * token + 1] = nll;
    }
  }
}

}  // namespace

extern "C" void softmax_loss(const SoftmaxLossArguments* call, int is_bf16, int threads) {
  is_bf16 ? softmax_loss<Bf16>(*call, threads) : softmax_loss<float>(*call, threads);
}
