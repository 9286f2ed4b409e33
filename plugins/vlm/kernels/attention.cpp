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

using Columns = hwy::AlignedVector<float>;

enum class Sum { written, added };

/// Sums `scalar(i, t)` times the `Vectors` at `row(t)`, over every t below `count`, at `target(i)`.
template <int64_t Block, int64_t Vectors, class Tag, class Scalar, class Row, class Target>
HWY_INLINE void accumulate(Tag tag, int64_t count, Scalar scalar, Row row, Target target, Sum sum) {
  constexpr int64_t step = hn::MaxLanes(Tag());
  std::array<hn::Vec<Tag>, Block * Vectors> sums;
  HWY_UNROLL(16)
  for (int64_t i = 0; i < Block * Vectors; ++i) {
    sums[i] = hn::Zero(tag);
  }
  for (int64_t t = 0; t < count; ++t) {
    std::array<hn::Vec<Tag>, Vectors> shared;
    HWY_UNROLL(4)
    for (int64_t v = 0; v < Vectors; ++v) {
      shared[v] = hn::LoadU(tag, row(t) + v * step);
    }
    HWY_UNROLL(16)
    for (int64_t i = 0; i < Block * Vectors; ++i) {
      sums[i] = hn::MulAdd(hn::Set(tag, scalar(i / Vectors, t)), shared[i % Vectors], sums[i]);
    }
  }
  HWY_UNROLL(16)
  for (int64_t i = 0; i < Block * Vectors; ++i) {
    float* place = target(i / Vectors) + i % Vectors * step;
    hn::StoreU(sum == Sum::added ? hn::Add(sums[i], hn::LoadU(tag, place)) : sums[i], tag, place);
  }
}

/// `Vectors` of the queries that share a key head. They meet `Block` keys, or parts of a head, at a
/// time, which makes enough sums to keep both of a core's multipliers busy.
template <int64_t Vectors, int64_t Block>
class Tile {
  static constexpr int64_t width = Vectors * lanes;
  static_assert(width <= 32 && 8 % Block == 0);

 public:
  explicit Tile(const Attention& attention)
      : attention_(attention),
        sharing_(attention.heads / attention.key_heads),
        size_(attention.head_size),
        scale_(1 / std::sqrt(static_cast<float>(size_))),
        turned_(size_ * width) {}

  int64_t count() const { return (queries() + width - 1) / width; }

  void move_to(int64_t index, int64_t key_head) {
    head_ = key_head;
    if (std::exchange(index_, index) == index) {
      return;
    }
    used_ = std::min(width, queries() - index * width);
    std::array<int64_t, width> tips{};
    for (int64_t lane = 0; lane < width; ++lane) {
      const int64_t query = index * width + std::min(lane, used_ - 1);
      tips[lane] = attention_.window > 0 ? 0 : attention_.nodes[query / sharing_];
      offsets_[lane] = (query / sharing_ * attention_.heads + query % sharing_) * size_;
    }
    if (attention_.window > 0) {
      see_all(attention_.window, seen_);
    } else {
      trace_sight(attention_.parents, tips, seen_);
    }
    seen_.resize(hwy::RoundUpTo(seen_.size(), Block), {seen_.back().node, 0});
  }

  void forward(float* result) {
    softmax();
    blend(attention_.values, shares_, result);
  }

  void backward(const AttentionGradients& gradients) {
    softmax();
    spread(shares_, gradients.result, gradients.values);

    multiply(gradients.result, attention_.values, by_products_);
    for (int64_t lane = 0; lane < width; lane += lanes) {
      const float* shares = &shares_[lane];
      float* by_products = &by_products_[lane];
      const int64_t end = keys() * width;
      Vector mean = hn::Zero(floats);
      for (int64_t i = 0; i < end; i += width) {
        mean = hn::MulAdd(load(shares + i), load(by_products + i), mean);
      }
      for (int64_t i = 0; i < end; i += width) {
        const Vector share = hn::Mul(load(shares + i), hn::Set(floats, scale_));
        store(hn::Mul(share, hn::Sub(load(by_products + i), mean)), by_products + i);
      }
    }
    blend(attention_.keys, by_products_, gradients.queries);
    spread(by_products_, attention_.queries, gradients.keys);
  }

 private:
  int64_t queries() const { return (std::ssize(attention_.nodes) + attention_.window) * sharing_; }
  int64_t keys() const { return std::ssize(seen_); }

  template <class Float>
  Float* of_lane(Float* by_query, int64_t lane) const {
    return by_query + offsets_[lane] + head_ * sharing_ * size_;
  }

  template <class Float>
  Float* of_key(Float* by_node, int64_t key) const {
    return by_node + (seen_[key].node * attention_.key_heads + head_) * size_;
  }

  template <size_t Count, class Float>
  std::array<Float*, Count> of_keys(Float* by_node, int64_t first) const {
    std::array<Float*, Count> rows{};
    for (int64_t i = 0; i < std::min<int64_t>(Count, keys() - first); ++i) {
      rows[i] = of_key(by_node, first + i);
    }
    return rows;
  }

  /// The dot product of each lane's row with each key's.
  void multiply(const float* by_query, const float* by_node, Columns& products) {
    float* turned = turned_.data();
    for (int64_t lane = 0; lane < width; ++lane) {
      const float* row = of_lane(by_query, lane);
      for (int64_t part = 0; part < size_; ++part) {
        turned[part * width + lane] = row[part];
      }
    }
    products.resize(keys() * width);
    for (int64_t first = 0; first < keys(); first += Block) {
      const auto rows = of_keys<Block>(by_node, first);
      float* written = &products[first * width];
      accumulate<Block, Vectors>(
          floats,
          size_,
          [&](int64_t i, int64_t part) { return rows[i][part]; },
          [=](int64_t part) { return turned + part * width; },
          [=](int64_t i) { return written + i * width; },
          Sum::written);
    }
  }

  void softmax() {
    multiply(attention_.queries, attention_.keys, shares_);
    const hn::RebindToUnsigned<Floats> bits;
    const Vector unseen = hn::Set(floats, -INFINITY);
    const Vector scale = hn::Set(floats, scale_);
    const int64_t end = keys() * width;
    for (int64_t lane = 0; lane < width; lane += lanes) {
      const auto lane_bits = hn::Shl(hn::Set(bits, 1), hn::Iota(bits, lane));
      float* shares = &shares_[lane];
      Vector highest = unseen;
      for (int64_t key = 0; key < keys(); ++key) {
        float* place = shares + key * width;
        const auto sees =
            hn::RebindMask(floats, hn::TestBit(hn::Set(bits, seen_[key].by), lane_bits));
        const Vector product = hn::IfThenElse(sees, load(place), unseen);
        highest = hn::Max(highest, product);
        store(product, place);
      }
      Vector total = hn::Zero(floats);
      for (int64_t i = 0; i < end; i += width) {
        const Vector share = exp_or_zero(hn::Mul(hn::Sub(load(shares + i), highest), scale));
        total = hn::Add(total, share);
        store(share, shares + i);
      }
      const Vector inverse = hn::Div(hn::Set(floats, 1), total);
      for (int64_t i = 0; i < end; i += width) {
        store(hn::Mul(load(shares + i), inverse), shares + i);
      }
    }
  }

  /// Writes each lane's weighted sum of the keys' rows.
  void blend(const float* by_node, const Columns& weights, float* by_query) {
    constexpr int64_t keys_in_cache = 64;
    float* turned = turned_.data();
    for (int64_t first = 0; first < keys(); first += keys_in_cache) {
      const auto rows = of_keys<keys_in_cache>(by_node, first);
      const float* weight = &weights[first * width];
      for (int64_t part = 0; part < size_; part += Block) {
        accumulate<Block, Vectors>(
            floats,
            std::min(keys_in_cache, keys() - first),
            [&](int64_t i, int64_t key) { return rows[key][part + i]; },
            [=](int64_t key) { return weight + key * width; },
            [=](int64_t i) { return turned + (part + i) * width; },
            first == 0 ? Sum::written : Sum::added);
      }
    }
    for (int64_t lane = 0; lane < used_; ++lane) {
      float* row = of_lane(by_query, lane);
      for (int64_t part = 0; part < size_; ++part) {
        row[part] = turned[part * width + lane];
      }
    }
  }

  /// Adds the lanes' rows, weighted, to each key's.
  void spread(const Columns& weights, const float* by_query, float* by_node) const {
    for (int64_t first = 0; first < keys(); first += Block) {
      const auto rows = of_keys<Block>(by_node, first);
      const float* weight = &weights[first * width];
      int64_t part = 0;
      const auto spread_parts = [&]<int64_t Count>(auto tag) {
        const int64_t step = Count * hn::MaxLanes(tag);
        for (; part + step <= size_; part += step) {
          accumulate<Block, Count>(
              tag,
              used_,
              [=](int64_t i, int64_t lane) { return weight[i * width + lane]; },
              [&](int64_t lane) { return of_lane(by_query, lane) + part; },
              [&](int64_t i) { return rows[i] + part; },
              Sum::added);
        }
      };
      spread_parts.template operator()<std::min<int64_t>(Vectors, 2)>(floats);
      spread_parts.template operator()<1>(hn::CappedTag<float, 8>());
    }
  }

  Attention attention_;
  int64_t sharing_;
  int64_t size_;
  float scale_;

  int64_t index_ = -1;
  int64_t head_ = 0;
  int64_t used_ = 0;  // The other lanes repeat the last of these.
  std::array<int64_t, width> offsets_{};
  std::vector<Seen> seen_;  // Filled up to whole blocks with keys that no lane sees.

  Columns turned_;       // The lanes' rows, as [head size, width].
  Columns shares_;       // [keys, width]
  Columns by_products_;  // The gradient of each query-key product.
};

/// A wide tile needs fewer loads for each product, but meets more keys that most of its queries do
/// not see. That pays only with large heads.
template <class Use>
void with_tile(const Attention& attention, Use use) {
  if (attention.head_size < 64) {
    use(Tile<1, 8>(attention));
  } else {
    use(Tile<HWY_REGISTERS == 16 ? 3 : 2, HWY_REGISTERS / 4>(attention));
  }
}

void forward(const Attention& attention, float* result, int64_t part, int64_t parts) {
  with_tile(attention, [&](auto tile) {
    for (int64_t task = part; task < tile.count() * attention.key_heads; task += parts) {
      tile.move_to(task / attention.key_heads, task % attention.key_heads);
      tile.forward(result);
    }
  });
}

void backward(
    const Attention& attention, const AttentionGradients& gradients, int64_t begin, int64_t end) {
  with_tile(attention, [&](auto tile) {
    for (int64_t index = 0; index < tile.count(); ++index) {
      for (int64_t head = begin; head < end; ++head) {
        tile.move_to(index, head);
        tile.backward(gradients);
      }
    }
  });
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
