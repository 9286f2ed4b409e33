// With few rows the time goes to reading the weights. BLAS first copies them into its own layout;
// this reads each once, in order and as it is stored, and multiplies while the next are on their
// way.
#include "kernels/product.hpp"

#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/product.cpp"
#include <hwy/foreach_target.h>
// These must follow it.
#include <hwy/aligned_allocator.h>

#include "kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace vlm::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t bytes_ahead = 2048;
constexpr hn::RebindToSigned<Floats> integers;

HWY_INLINE void prefetch(const void* numbers) {
  __builtin_prefetch(static_cast<const char*>(numbers) + bytes_ahead);
}

// Each kind of row is read `step` weights at a time. `at` gives the vector that lies `offset` into
// the step that starts at `first`, and multiplies one of `Input`s.

template <class Number>
struct PlainRow {
  using Input = float;
  static constexpr int64_t step = lanes;

  HWY_INLINE PlainRow(const Weights& weights, int64_t row)
      : numbers(static_cast<const Number*>(weights.numbers) + row * weights.width) {}

  HWY_INLINE Vector at(int64_t first, int64_t offset, int64_t count) const {
    prefetch(numbers + first + offset);
    return load(numbers + first + offset, count);
  }

  const Number* numbers;
};

template <int Bits>
struct QuantisedRow {
  using Input = float;
  static constexpr int64_t step = quantization_group;

  HWY_INLINE QuantisedRow(const Weights& weights, int64_t row)
      : codes(static_cast<const int8_t*>(weights.numbers) + row * weights.width * Bits / 8),
        scales(static_cast<const uint16_t*>(weights.scales) + row * weights.width / step) {}

  HWY_INLINE Vector at(int64_t first, int64_t offset, int64_t /*count*/) const {
    constexpr int64_t bytes = step * Bits / 8;
    const auto group = static_cast<uint64_t>(first) / step;
    if (offset == 0) {
      prefetch(codes + group * bytes);
    }
    const hn::Repartition<uint16_t, Floats> halves;
    const Vector scale = hn::BitCast(
        floats, hn::ShiftLeft<16>(hn::BitCast(integers, hn::Set(halves, scales[group]))));
    const hn::Rebind<int8_t, Floats> narrow;
    auto code = hn::PromoteTo(integers, hn::LoadU(narrow, codes + group * bytes + offset % bytes));
    if constexpr (Bits == 4) {
      code = offset < bytes ? hn::Sub(hn::And(code, hn::Set(integers, 15)), hn::Set(integers, 8))
                            : hn::ShiftRight<4>(code);
    }
    return hn::Mul(hn::ConvertTo(floats, code), scale);
  }

  const int8_t* codes;
  const uint16_t* scales;  // Each is a bf16, which is the upper half of a float.
};

HWY_INLINE Vector multiply_add(const float* inputs, int64_t count, Vector weights, Vector sum) {
  return hn::MulAdd(load(inputs, count), weights, sum);
}

#if HWY_TARGET == HWY_AVX3_ZEN4
// These processors multiply twice as many bf16 numbers at once.
constexpr hn::Repartition<hwy::bfloat16_t, Floats> pairs;
using Pairs = hn::Vec<decltype(pairs)>;

template <class Row>
struct RoundedRow : Row {
  using Input = hwy::bfloat16_t;
  static constexpr int64_t step = 2 * lanes;

  HWY_INLINE RoundedRow(const Weights& weights, int64_t row) : Row(weights, row) {}

  HWY_INLINE Pairs at(int64_t first, int64_t /*offset*/, int64_t /*count*/) const {
    if constexpr (std::is_same_v<Row, PlainRow<hwy::bfloat16_t>>) {
      prefetch(this->numbers + first);
      return hn::LoadU(pairs, this->numbers + first);
    } else {
      return hn::OrderedDemote2To(pairs, Row::at(first, 0, lanes), Row::at(first, lanes, lanes));
    }
  }
};

HWY_INLINE Vector
multiply_add(const hwy::bfloat16_t* inputs, int64_t /*count*/, Pairs weights, Vector sum) {
  Vector unused = sum;
  return hn::ReorderWidenMulAccumulate(floats, hn::LoadU(pairs, inputs), weights, sum, unused);
}
#endif

/// Each of a tile's outputs comes from its own part of the range. A core reads a few separate
/// streams faster than one.
constexpr int64_t tile_outputs = 3;
using Outputs = std::array<int64_t, tile_outputs>;

template <size_t Rows>
using Sums = std::array<std::array<Vector, Rows>, tile_outputs>;

/// A tile that sticks out of the product, which has `rows` left, repeats its last row.
template <class Row, size_t Rows>
HWY_INLINE void add_tile(
    const typename Row::Input* first_input,
    int64_t rows,
    const Weights& weights,
    const Outputs& outputs,
    Sums<Rows>& sums) {
  const int64_t width = weights.width;
  std::array<const typename Row::Input*, Rows> inputs{};
  HWY_UNROLL(8)
  for (size_t i = 0; i < Rows; ++i) {
    inputs[i] = first_input + std::min(static_cast<int64_t>(i), rows - 1) * width;
  }
  const std::array readers{
      Row(weights, outputs[0]), Row(weights, outputs[1]), Row(weights, outputs[2])};

  const auto add_vector =
      [&](int64_t first, int64_t offset, int64_t count) __attribute__((always_inline)) {
        const std::array loaded{
            readers[0].at(first, offset, count),
            readers[1].at(first, offset, count),
            readers[2].at(first, offset, count)};
        HWY_UNROLL(8)
        for (size_t i = 0; i < Rows; ++i) {
          HWY_UNROLL(3)
          for (int64_t j = 0; j < tile_outputs; ++j) {
            sums[j][i] = multiply_add(inputs[i] + first + offset, count, loaded[j], sums[j][i]);
          }
        }
      };
  constexpr int64_t in_vector = sizeof(Vector) / sizeof(typename Row::Input);
  int64_t first = 0;
  for (; first + Row::step <= width; first += Row::step) {
    HWY_UNROLL(8)
    for (int64_t offset = 0; offset < Row::step; offset += in_vector) {
      add_vector(first, offset, in_vector);
    }
  }
  if (Row::step == lanes && first < width) {  // The other kinds have only whole steps.
    add_vector(first, 0, width - first);
  }
}

template <class Row, size_t Rows>
HWY_NOINLINE void multiply_tile(
    const Product& product,
    const typename Row::Input* inputs,
    int64_t row,
    const Outputs& outputs) {
  Sums<Rows> sums;
  HWY_UNROLL(8)
  for (size_t i = 0; i < Rows; ++i) {
    sums[0][i] = sums[1][i] = sums[2][i] = hn::Zero(floats);
  }
  const int64_t rows = std::min<int64_t>(Rows, product.rows - row);
  add_tile<Row>(inputs + row * product.weights.width, rows, product.weights, outputs, sums);
  if (product.rank > 0) {
    const Weights up{.numbers = product.up, .width = product.rank};
    add_tile<PlainRow<float>>(product.inner + row * product.rank, rows, up, outputs, sums);
  }
  HWY_ALIGN float totals[tile_outputs][lanes];
  HWY_UNROLL(3)
  for (int64_t j = 0; j < tile_outputs; ++j) {
    hn::Store(hn::Mul(sum_each(sums[j]), hn::Set(floats, product.scale)), floats, totals[j]);
  }
  for (int64_t i = 0; i < rows; ++i) {
    HWY_UNROLL(3)
    for (int64_t j = 0; j < tile_outputs; ++j) {
      const int64_t cell = (row + i) * product.outputs + outputs[j];
      product.result[cell] =
          totals[j][i] + (product.residual != nullptr ? product.residual[cell] : 0);
    }
  }
}

template <class Row>
void multiply_tiles(
    const Product& product, const typename Row::Input* inputs, int64_t begin, int64_t end) {
  // The largest tile's sums, its weights and one input fill the registers.
  constexpr int64_t most_rows = HWY_REGISTERS / 4;
  const int64_t stride = (end - begin + tile_outputs - 1) / tile_outputs;
  for (int64_t first = begin; first < begin + stride; ++first) {
    const Outputs outputs{
        first, std::min(first + stride, end - 1), std::min(first + 2 * stride, end - 1)};
    for (int64_t row = 0; row < product.rows; row += most_rows) {
      if (product.rows - row > most_rows / 2) {
        multiply_tile<Row, most_rows>(product, inputs, row, outputs);
      } else if (product.rows - row > most_rows / 4) {
        multiply_tile<Row, most_rows / 2>(product, inputs, row, outputs);
      } else {
        multiply_tile<Row, most_rows / 4>(product, inputs, row, outputs);
      }
    }
  }
}

template <class Row>
void multiply_rows(const Product& product, int64_t begin, int64_t end) {
#if HWY_TARGET == HWY_AVX3_ZEN4
  if (product.may_round && product.weights.width % RoundedRow<Row>::step == 0) {
    const int64_t count = product.rows * product.weights.width;
    const auto rounded = hwy::AllocateAligned<hwy::bfloat16_t>(count);
    for (int64_t i = 0; i < count; i += 2 * lanes) {
      const Pairs both =
          hn::OrderedDemote2To(pairs, load(product.inputs + i), load(product.inputs + i + lanes));
      hn::Store(both, pairs, &rounded[i]);
    }
    return multiply_tiles<RoundedRow<Row>>(product, rounded.get(), begin, end);
  }
#endif
  multiply_tiles<Row>(product, product.inputs, begin, end);
}

void multiply_range(const Product& product, int64_t begin, int64_t end) {
  switch (product.weights.format) {
    case Format::fp32:
      return multiply_rows<PlainRow<float>>(product, begin, end);
    case Format::bf16:
      return multiply_rows<PlainRow<hwy::bfloat16_t>>(product, begin, end);
    case Format::int8:
      return multiply_rows<QuantisedRow<8>>(product, begin, end);
    case Format::int4:
      return multiply_rows<QuantisedRow<4>>(product, begin, end);
  }
}

template <class Row>
void dequantize_as(const Weights& weights, int64_t begin, int64_t end, bool to_bf16, void* result) {
  const Row all(weights, 0);  // Rows hold whole groups, so they can be read as one.
  for (int64_t first = begin * weights.width; first < end * weights.width; first += Row::step) {
    HWY_UNROLL(8)
    for (int64_t offset = 0; offset < Row::step; offset += lanes) {
      const Vector numbers = all.at(first, offset, lanes);
      if (to_bf16) {
        store(numbers, static_cast<hwy::bfloat16_t*>(result) + first + offset);
      } else {
        store(numbers, static_cast<float*>(result) + first + offset);
      }
    }
  }
}

void dequantize_rows(
    const Weights& weights, int64_t begin, int64_t end, bool to_bf16, void* result) {
  if (weights.format == Format::int8) {
    dequantize_as<QuantisedRow<8>>(weights, begin, end, to_bf16, result);
  } else {
    dequantize_as<QuantisedRow<4>>(weights, begin, end, to_bf16, result);
  }
}

}  // namespace
}  // namespace vlm::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace vlm::kernels {

HWY_EXPORT(multiply_range);
HWY_EXPORT(dequantize_rows);

void multiply(const Product& product, int64_t begin, int64_t end) {
  HWY_DYNAMIC_DISPATCH(multiply_range)(product, begin, end);
}

void dequantize(const Weights& weights, int64_t begin, int64_t end, bool to_bf16, void* result) {
  HWY_DYNAMIC_DISPATCH(dequantize_rows)(weights, begin, end, to_bf16, result);
}

}  // namespace vlm::kernels
#endif
