#include "kernels/decoding.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/decoding.cpp"
#include <hwy/foreach_target.h>
// This must follow it.
#include "kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace vlm::kernels::HWY_NAMESPACE {
namespace {

/// The queries of one row that share a key head. Keys go in blocks of one for each lane, and each
/// block serves all those queries while it is in the processor's cache.
template <class Number>
class Task {
 public:
  explicit Task(const Decoding& decoding)
      : decoding_(decoding),
        size_(decoding.cache.head_size),
        sharing_(decoding.heads / decoding.cache.key_heads) {}

  void run(int64_t row, int64_t key_head) {
    find_keys(decoding_.contexts[row], key_head);
    const int64_t offset = (row * decoding_.heads + key_head * sharing_) * size_;
    const float* queries = decoding_.queries + offset;
    float* results = decoding_.result + offset;
    const auto padded = std::ssize(keys_);
    shares_.resize(sharing_ * padded);
    for (int64_t first = 0; first < padded; first += lanes) {
      prefetch(first);
      for (int64_t head = 0; head < sharing_; ++head) {
        hn::StoreU(
            products(queries + head * size_, first), floats, &shares_[head * padded + first]);
      }
    }
    for (int64_t head = 0; head < sharing_; ++head) {
      softmax(std::span(shares_).subspan(head * padded, padded));
    }
    std::fill_n(results, sharing_ * size_, 0);
    for (int64_t first = 0; first < padded; first += lanes) {
      for (int64_t head = 0; head < sharing_; ++head) {
        add_values(&shares_[head * padded + first], first, results + head * size_);
      }
    }
  }

 private:
  void find_keys(const Context& context, int64_t key_head) {
    const Number* head = static_cast<const Number*>(decoding_.cache.numbers) +
                         key_head * decoding_.cache.slots * 2 * size_;
    count_ = context.prompt.size + context.reply.size;
    keys_.resize(hwy::RoundUpTo(count_, lanes));
    auto key = keys_.begin();
    for (const Span& span : {context.prompt, context.reply}) {
      for (int64_t slot = span.start; slot < span.end(); ++slot) {
        *key++ = head + slot * 2 * size_;
      }
    }
    std::fill(key, keys_.end(), keys_.front());
  }

  /// The next block's keys and values, as the processor's own prefetching stops at each page.
  HWY_INLINE void prefetch(int64_t first) const {
    constexpr int64_t in_cache_line = 64 / sizeof(Number);
    for (int64_t key = first + lanes; key < std::min(first + 2 * lanes, count_); ++key) {
      for (int64_t part = 0; part < 2 * size_; part += in_cache_line) {
        __builtin_prefetch(keys_[key] + part, 0, 2);
      }
    }
  }

  HWY_INLINE Vector products(const float* query, int64_t first) const {
    std::array<Vector, lanes> sums;
    HWY_UNROLL(16)
    for (Vector& sum : sums) {
      sum = hn::Zero(floats);
    }
    for_each_vector(size_, [&](int64_t part, int64_t count) __attribute__((always_inline)) {
      const Vector loaded = load(query + part, count);
      HWY_UNROLL(16)
      for (int64_t i = 0; i < lanes; ++i) {
        sums[i] = hn::MulAdd(loaded, load(keys_[first + i] + part, count), sums[i]);
      }
    });
    return sum_each(sums);
  }

  void softmax(std::span<float> shares) const {
    std::ranges::fill(shares.subspan(count_), -INFINITY);
    Vector highest = load(shares.data());
    for (size_t first = lanes; first < shares.size(); first += lanes) {
      highest = hn::Max(highest, load(&shares[first]));
    }
    highest = hn::MaxOfLanes(floats, highest);
    const Vector scale = hn::Set(floats, 1 / std::sqrt(static_cast<float>(size_)));
    Vector total = hn::Zero(floats);
    for (size_t first = 0; first < shares.size(); first += lanes) {
      const Vector share = exp_or_zero(hn::Mul(hn::Sub(load(&shares[first]), highest), scale));
      total = hn::Add(total, share);
      hn::StoreU(share, floats, &shares[first]);
    }
    const Vector inverse = hn::Div(hn::Set(floats, 1), hn::SumOfLanes(floats, total));
    for (size_t first = 0; first < shares.size(); first += lanes) {
      hn::StoreU(hn::Mul(load(&shares[first]), inverse), floats, &shares[first]);
    }
  }

  HWY_INLINE void add_values(const float* shares, int64_t first, float* result) const {
    for_each_vector(size_, [&](int64_t part, int64_t count) __attribute__((always_inline)) {
      Vector sum = hn::Zero(floats);
      HWY_UNROLL(16)
      for (int64_t i = 0; i < lanes; ++i) {
        const Vector value = load(keys_[first + i] + size_ + part, count);
        sum = hn::MulAdd(hn::Set(floats, shares[i]), value, sum);
      }
      store(hn::Add(sum, load(result + part, count)), result + part, count);
    });
  }

  const Decoding& decoding_;
  int64_t size_;
  int64_t sharing_;

  int64_t count_ = 0;
  std::vector<const Number*> keys_;  // Filled up to whole blocks with one that gets no share.
  std::vector<float> shares_;        // [sharing, keys]
};

template <class Number>
void run_tasks(const Decoding& decoding, int64_t begin, int64_t end) {
  Task<Number> task(decoding);
  for (int64_t index = begin; index < end; ++index) {
    task.run(index / decoding.cache.key_heads, index % decoding.cache.key_heads);
  }
}

template <class Number>
void write_rows(
    const CacheLayer& cache,
    std::span<const int64_t> slots,
    const float* keys,
    const float* values) {
  const int64_t size = cache.head_size;
  for (const int64_t slot : slots) {
    for (int64_t head = 0; head < cache.key_heads; ++head, keys += size, values += size) {
      Number* key = static_cast<Number*>(cache.numbers) + (head * cache.slots + slot) * 2 * size;
      for_each_vector(size, [&](int64_t part, int64_t count) __attribute__((always_inline)) {
        store(load(keys + part, count), key + part, count);
        store(load(values + part, count), key + size + part, count);
      });
    }
  }
}

void write(
    const CacheLayer& cache,
    std::span<const int64_t> slots,
    const float* keys,
    const float* values) {
  if (cache.is_bf16) {
    write_rows<hwy::bfloat16_t>(cache, slots, keys, values);
  } else {
    write_rows<float>(cache, slots, keys, values);
  }
}

void decode(const Decoding& decoding, int64_t begin, int64_t end) {
  if (decoding.cache.is_bf16) {
    run_tasks<hwy::bfloat16_t>(decoding, begin, end);
  } else {
    run_tasks<float>(decoding, begin, end);
  }
}

}  // namespace
}  // namespace vlm::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace vlm::kernels {

HWY_EXPORT(write);
HWY_EXPORT(decode);

void write_to_cache(
    const CacheLayer& cache,
    std::span<const int64_t> slots,
    const float* keys,
    const float* values) {
  HWY_DYNAMIC_DISPATCH(write)(cache, slots, keys, values);
}

void attend_to_cache(const Decoding& decoding, int64_t begin, int64_t end) {
  HWY_DYNAMIC_DISPATCH(decode)(decoding, begin, end);
}

}  // namespace vlm::kernels
#endif
