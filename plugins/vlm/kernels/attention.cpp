// Each lane of a vector holds one query. So a key that several queries see, as a group's samples
// see their prompt, is read and multiplied once for all of them.
#include "kernels/attention.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "kernels/sight.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/attention.cpp"
#include <hwy/foreach_target.h>
// These must follow it.
#include <hwy/aligned_allocator.h>

#include "kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace vlm::kernels::HWY_NAMESPACE {
namespace {

/// This many sums at once keep both of a core's multipliers busy.
constexpr int64_t block = 8;

/// Rows of one vector each.
using Columns = hwy::AlignedVector<float>;

/// Adds `scalar(i, t) * vector(t)`, for every t below `count`, to the vector at `target(i)`.
template <class Tag, class Scalar, class Load, class Target>
HWY_INLINE void accumulate(Tag tag, int64_t count, Scalar scalar, Load vector, Target target) {
  std::array<hn::Vec<Tag>, block> sums;
  HWY_UNROLL(8)
  for (int64_t i = 0; i < block; ++i) {
    sums[i] = hn::Zero(tag);
  }
  for (int64_t t = 0; t < count; ++t) {
    const auto shared = hn::LoadU(tag, vector(t));
    HWY_UNROLL(8)
    for (int64_t i = 0; i < block; ++i) {
      sums[i] = hn::MulAdd(hn::Set(tag, scalar(i, t)), shared, sums[i]);
    }
  }
  HWY_UNROLL(8)
  for (int64_t i = 0; i < block; ++i) {
    hn::StoreU(hn::Add(sums[i], hn::LoadU(tag, target(i))), tag, target(i));
  }
}

/// A vector's worth of the queries that share a key head.
class Tile {
 public:
  explicit Tile(const Attention& attention)
      : attention_(attention),
        sharing_(attention.heads / attention.key_heads),
        size_(attention.head_size),
        scale_(1 / std::sqrt(static_cast<float>(size_))),
        turned_(size_ * lanes) {}

  int64_t count() const { return (queries() + lanes - 1) / lanes; }

  void move_to(int64_t index, int64_t key_head) {
    head_ = key_head;
    if (std::exchange(index_, index) == index) {
      return;
    }
    used_ = std::min(lanes, queries() - index * lanes);
    std::array<int64_t, lanes> tips{};
    for (int64_t lane = 0; lane < lanes; ++lane) {
      const int64_t query = index * lanes + std::min(lane, used_ - 1);
      tips[lane] = attention_.nodes[query / sharing_];
      offsets_[lane] = (query / sharing_ * attention_.heads + query % sharing_) * size_;
    }
    trace_sight(attention_.parents, tips, seen_);
    seen_.resize(hwy::RoundUpTo(seen_.size(), block), {seen_.back().node, 0});
  }

  void forward(float* result) {
    softmax();
    blend(attention_.values, shares_, result);
  }

  void backward(const AttentionGradients& gradients) {
    softmax();
    spread(shares_, gradients.result, gradients.values);

    multiply(gradients.result, attention_.values, by_products_);
    Vector mean = hn::Zero(floats);
    for (int64_t key = 0; key < keys(); ++key) {
      mean = hn::MulAdd(load(shares_, key), load(by_products_, key), mean);
    }
    for (int64_t key = 0; key < keys(); ++key) {
      const Vector share = hn::Mul(load(shares_, key), hn::Set(floats, scale_));
      store(hn::Mul(share, hn::Sub(load(by_products_, key), mean)), by_products_, key);
    }
    blend(attention_.keys, by_products_, gradients.queries);
    spread(by_products_, attention_.queries, gradients.keys);
  }

 private:
  int64_t queries() const { return std::ssize(attention_.nodes) * sharing_; }
  int64_t keys() const { return std::ssize(seen_); }

  template <class Float>
  Float* of_lane(Float* by_query, int64_t lane) const {
    return by_query + offsets_[lane] + head_ * sharing_ * size_;
  }

  template <class Float>
  Float* of_key(Float* by_node, int64_t key) const {
    return by_node + (seen_[key].node * attention_.key_heads + head_) * size_;
  }

  static Vector load(const Columns& columns, int64_t row) {
    return hn::Load(floats, &columns[row * lanes]);
  }

  static void store(Vector vector, Columns& columns, int64_t row) {
    hn::Store(vector, floats, &columns[row * lanes]);
  }

  /// The dot product of each lane's row with each key's.
  void multiply(const float* by_query, const float* by_node, Columns& products) {
    float* turned = turned_.data();
    for (int64_t lane = 0; lane < lanes; ++lane) {
      const float* row = of_lane(by_query, lane);
      for (int64_t part = 0; part < size_; ++part) {
        turned[part * lanes + lane] = row[part];
      }
    }
    products.assign(keys() * lanes, 0);
    for (int64_t first = 0; first < keys(); first += block) {
      std::array<const float*, block> rows{};
      for (int64_t i = 0; i < block; ++i) {
        rows[i] = of_key(by_node, first + i);
      }
      accumulate(
          floats,
          size_,
          [&](int64_t i, int64_t part) { return rows[i][part]; },
          [=](int64_t part) { return turned + part * lanes; },
          [&](int64_t i) { return &products[(first + i) * lanes]; });
    }
  }

  void softmax() {
    multiply(attention_.queries, attention_.keys, shares_);
    const hn::RebindToUnsigned<Floats> bits;
    const auto lane_bits = hn::Shl(hn::Set(bits, 1), hn::Iota(bits, 0));
    const Vector unseen = hn::Set(floats, -INFINITY);
    Vector highest = unseen;
    for (int64_t key = 0; key < keys(); ++key) {
      const auto sees = hn::TestBit(hn::Set(bits, seen_[key].by), lane_bits);
      const Vector product =
          hn::IfThenElse(hn::RebindMask(floats, sees), load(shares_, key), unseen);
      highest = hn::Max(highest, product);
      store(product, shares_, key);
    }

    Vector total = hn::Zero(floats);
    for (int64_t key = 0; key < keys(); ++key) {
      const Vector gap = hn::Mul(hn::Sub(load(shares_, key), highest), hn::Set(floats, scale_));
      const Vector share = exp_or_zero(gap);
      total = hn::Add(total, share);
      store(share, shares_, key);
    }
    const Vector inverse = hn::Div(hn::Set(floats, 1), total);
    for (int64_t key = 0; key < keys(); ++key) {
      store(hn::Mul(load(shares_, key), inverse), shares_, key);
    }
  }

  /// Writes each lane's weighted sum of the keys' rows.
  void blend(const float* by_node, const Columns& weights, float* by_query) {
    constexpr int64_t keys_in_cache = 64;
    std::ranges::fill(turned_, 0);
    for (int64_t first = 0; first < keys(); first += keys_in_cache) {
      for (int64_t part = 0; part < size_; part += block) {
        accumulate(
            floats,
            std::min(keys_in_cache, keys() - first),
            [&](int64_t i, int64_t key) { return of_key(by_node, first + key)[part + i]; },
            [&](int64_t key) { return &weights[(first + key) * lanes]; },
            [&](int64_t i) { return &turned_[(part + i) * lanes]; });
      }
    }
    for (int64_t lane = 0; lane < used_; ++lane) {
      float* row = of_lane(by_query, lane);
      for (int64_t part = 0; part < size_; ++part) {
        row[part] = turned_[part * lanes + lane];
      }
    }
  }

  /// Adds the lanes' rows, weighted, to each key's.
  void spread(const Columns& weights, const float* by_query, float* by_node) const {
    for (int64_t first = 0; first < keys(); first += block) {
      const auto spread_part = [&](auto tag, int64_t part) {
        accumulate(
            tag,
            used_,
            [&](int64_t i, int64_t lane) { return weights[(first + i) * lanes + lane]; },
            [&](int64_t lane) { return of_lane(by_query, lane) + part; },
            [&](int64_t i) { return of_key(by_node, first + i) + part; });
      };
      int64_t part = 0;
      for (; part + lanes <= size_; part += lanes) {
        spread_part(floats, part);
      }
      if (part < size_) {
        spread_part(hn::Half<Floats>(), part);
      }
    }
  }

  Attention attention_;
  int64_t sharing_;
  int64_t size_;
  float scale_;

  int64_t index_ = -1;
  int64_t head_ = 0;
  int64_t used_ = 0;  // The other lanes repeat the last of these.
  std::array<int64_t, lanes> offsets_{};
  std::vector<Seen> seen_;  // Filled up to whole blocks with keys that no lane sees.

  Columns turned_;       // The lanes' rows, as [head size, lanes].
  Columns shares_;       // [keys, lanes]
  Columns by_products_;  // The gradient of each query-key product.
};

void forward(const Attention& attention, float* result, int64_t part, int64_t parts) {
  Tile tile(attention);
  for (int64_t task = part; task < tile.count() * attention.key_heads; task += parts) {
    tile.move_to(task / attention.key_heads, task % attention.key_heads);
    tile.forward(result);
  }
}

void backward(
    const Attention& attention, const AttentionGradients& gradients, int64_t begin, int64_t end) {
  Tile tile(attention);
  for (int64_t index = 0; index < tile.count(); ++index) {
    for (int64_t head = begin; head < end; ++head) {
      tile.move_to(index, head);
      tile.backward(gradients);
    }
  }
}

}  // namespace
}  // namespace vlm::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace vlm::kernels {

HWY_EXPORT(forward);
HWY_EXPORT(backward);

void attend(const Attention& attention, float* result, int64_t part, int64_t parts) {
  HWY_DYNAMIC_DISPATCH(forward)(attention, result, part, parts);
}

void attend_backward(
    const Attention& attention, const AttentionGradients& gradients, int64_t begin, int64_t end) {
  HWY_DYNAMIC_DISPATCH(backward)(attention, gradients, begin, end);
}

}  // namespace vlm::kernels
#endif
