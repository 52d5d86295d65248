// Dropout, the residual sum and layer norm, in one pass over each token.
#include "vectors.h"

// Mirrored in norm.py. `residual` and `next_residual_grad` may be null.
struct AddNormArguments {
  Index tokens, dim, seed, dropped, is_post_norm;  // `dropped` is the dropout rate times 2^32.
  double epsilon;
  const float *gain, *bias, *residual;
  const void* update;
  float *sum, *next_residual;
  void* normed;
  const float* next_residual_grad;
  const void* normed_grad;
  float *sum_grad, *parameter_grads;  // `parameter_grads` is (threads, 2, dim).
  void* update_grad;
};

namespace {

// Dropout's factors are a hash of the seed and the element's index, so no mask is stored.
class Dropout {
 public:
  explicit Dropout(const AddNormArguments& call)
      : low(call.seed), high(call.seed >> 32), dropped(call.dropped),
        factor(0x1p32 / (0x1p32 - dropped)) {}

  Floats operator()(Floats v, Index element) const {
    if (!dropped) return v;
    Bits hash = (lane_numbers() + uint32_t(element) + low) * 0x9E3779B1u;
    hash = ((hash ^ (hash >> 16)) + high) * 0x85EBCA6Bu;
    hash = (hash ^ (hash >> 13)) * 0xC2B2AE35u;
    return v * (hash < dropped ? Floats{} : all(factor));
  }

 private:
  const uint32_t low, high, dropped;
  const float factor;
};

struct Standardiser {
  float mean, scale;

  Standardiser(const float* token, Index dim, float epsilon) {
    Floats total{}, squares{};
    for (Index d = 0; d < dim; d += LANES) total += load(token + d);
    mean = sum_of(total) / dim;
    for (Index d = 0; d < dim; d += LANES) {
      Floats deviation = load(token + d) - mean;
      squares += deviation * deviation;
    }
    scale = 1 / std::sqrt(sum_of(squares) / dim + epsilon);
  }

  Floats operator()(const float* at) const { return (load(at) - mean) * scale; }
};

template <class T>
void forward(const AddNormArguments call, Index first, Index last) {
  const Index dim = call.dim;
  const Dropout dropout(call);
  for (Index start = first * dim; start < last * dim; start += dim) {
    for (Index at = start; at < start + dim; at += LANES) {
      Floats kept = dropout(load((const T*)call.update + at), at);
      store(call.sum + at, call.residual ? kept + load(call.residual + at) : kept);
    }
    const Standardiser standard(call.sum + start, dim, call.epsilon);
    for (Index d = 0; d < dim; d += LANES) {
      Floats normed = standard(call.sum + start + d) * load(call.gain + d) + load(call.bias + d);
      store((T*)call.normed + start + d, normed);
      if (call.is_post_norm) store(call.next_residual + start + d, normed);
    }
  }
}

template <class T>
void backward(const AddNormArguments call, Index first, Index last, float* gain_grad) {
  const Index dim = call.dim;
  const Dropout dropout(call);
  float* bias_grad = gain_grad + dim;
  const float* before_norm = call.is_post_norm ? nullptr : call.next_residual_grad;
  const float* after_norm = call.is_post_norm ? call.next_residual_grad : nullptr;
  for (Index start = first * dim; start < last * dim; start += dim) {
    const Standardiser standard(call.sum + start, dim, call.epsilon);
    Floats total{}, projection{};
    for (Index d = 0, at = start; d < dim; d += LANES, at += LANES) {
      Floats grad = load((const T*)call.normed_grad + at), standardised = standard(call.sum + at);
      if (after_norm) grad += load(after_norm + at);
      store(gain_grad + d, load(gain_grad + d) + grad * standardised);
      store(bias_grad + d, load(bias_grad + d) + grad);
      grad *= load(call.gain + d);
      total += grad, projection += grad * standardised;
      store(call.sum_grad + at, grad);
    }
    const float mean = sum_of(total) / dim, slope = sum_of(projection) / dim;
    for (Index at = start; at < start + dim; at += LANES) {
      Floats grad = load(call.sum_grad + at) - mean - standard(call.sum + at) * slope;
      grad *= standard.scale;
      if (before_norm) grad += load(before_norm + at);
      store(call.sum_grad + at, grad);
      store((T*)call.update_grad + at, dropout(grad, at));
    }
  }
}

template <class T>
void add_norm(const AddNormArguments& call, int threads) {
  // Each thread gets a fixed range of tokens, so the gradient sums round alike on every run.
#pragma omp parallel for num_threads(threads)
  for (int thread = 0; thread < threads; thread++) {
    Index first = call.tokens * thread / threads, last = call.tokens * (thread + 1) / threads;
    if (call.update_grad)
      backward<T>(call, first, last, call.parameter_grads + thread * 2 * call.dim);
    else
      forward<T>(call, first, last);
  }
}

}  // namespace

extern "C" void add_norm(const AddNormArguments* call, int is_bf16, int threads) {
  is_bf16 ? add_norm<Bf16>(*call, threads) : add_norm<float>(*call, threads);
}
