// With few rows the time goes to reading the weights. BLAS first copies them into its own layout;
// this reads each once, in order and as it is stored, and multiplies while the next are on their
// way.
#include "kernels/product.hpp"

#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/product.cpp"
#include <hwy/foreach_target.h>
// This must follow it.
#include "kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace vlm::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t bytes_ahead = 4096;
constexpr hn::RebindToSigned<Floats> integers;

HWY_INLINE void prefetch(const void* numbers) {
  __builtin_prefetch(static_cast<const char*>(numbers) + bytes_ahead, 0, 2);
}

// Each kind of row reads `step` weights at a time. `at` gives the vector that lies `offset` into
// the step that starts at `first`.

template <class Number>
struct PlainRow {
  static constexpr int64_t step = lanes;

  PlainRow() = default;
  HWY_INLINE PlainRow(const Weights& weights, int64_t row)
      : numbers(static_cast<const Number*>(weights.numbers) + row * weights.width) {}

  HWY_INLINE Vector at(int64_t first, int64_t /*offset*/, int64_t count) const {
    prefetch(numbers + first);
    return load(numbers + first, count);
  }

  const Number* numbers;
};

template <int Bits>
struct QuantisedRow {
  static constexpr int64_t step = quantization_group;

  QuantisedRow() = default;
  HWY_INLINE QuantisedRow(const Weights& weights, int64_t row)
      : codes(static_cast<const int8_t*>(weights.numbers) + row * weights.width * Bits / 8),
        scales(static_cast<const hwy::bfloat16_t*>(weights.scales) + row * weights.width / step) {}

  HWY_INLINE Vector at(int64_t first, int64_t offset, int64_t /*count*/) const {
    constexpr int64_t bytes = step * Bits / 8;
    const auto group = static_cast<uint64_t>(first) / step;
    if (offset == 0) {
      prefetch(codes + group * bytes);
    }
    const hn::Rebind<int8_t, Floats> narrow;
    auto whole = hn::PromoteTo(integers, hn::LoadU(narrow, codes + group * bytes + offset % bytes));
    if constexpr (Bits == 4) {
      whole = offset < bytes ? hn::Sub(hn::And(whole, hn::Set(integers, 15)), hn::Set(integers, 8))
                             : hn::ShiftRight<4>(whole);
    }
    const hn::Repartition<uint16_t, Floats> halves;
    const auto scale =
        hn::BitCast(integers, hn::Set(halves, hwy::BitCastScalar<uint16_t>(scales[group])));
    return hn::Mul(hn::ConvertTo(floats, whole), hn::BitCast(floats, hn::ShiftLeft<16>(scale)));
  }

  const int8_t* codes;
  const hwy::bfloat16_t* scales;
};

/// Some rows times some outputs. Its sums, its weights and one input fill the registers.
template <int64_t Rows>
struct Tile {
  static constexpr int64_t width = 3;

  /// A tile that sticks out of the product repeats its last row.
  template <class Row>
  HWY_INLINE void add(const Product& product, const float* all_inputs, const Weights& weights) {
    std::array<const float*, Rows> inputs{};
    HWY_UNROLL(8)
    for (int64_t i = 0; i < Rows; ++i) {
      inputs[i] = all_inputs + std::min(row + i, product.rows - 1) * weights.width;
    }
    std::array<Row, width> readers;
    HWY_UNROLL(3)
    for (int64_t j = 0; j < width; ++j) {
      readers[j] = Row(weights, outputs[j]);
    }
    int64_t first = 0;
    for (; first + Row::step <= weights.width; first += Row::step) {
      HWY_UNROLL(8)
      for (int64_t offset = 0; offset < Row::step; offset += lanes) {
        add_vector(inputs, readers, first, offset, lanes);
      }
    }
    if (first < weights.width) {
      add_vector(inputs, readers, first, 0, weights.width - first);
    }
  }

  template <class Row>
  HWY_INLINE void add_vector(
      const std::array<const float*, Rows>& inputs,
      const std::array<Row, width>& readers,
      int64_t first,
      int64_t offset,
      int64_t count) {
    std::array<Vector, width> loaded;
    HWY_UNROLL(3)
    for (int64_t j = 0; j < width; ++j) {
      loaded[j] = readers[j].at(first, offset, count);
    }
    HWY_UNROLL(8)
    for (int64_t i = 0; i < Rows; ++i) {
      const Vector input = load(inputs[i] + first + offset, count);
      HWY_UNROLL(3)
      for (int64_t j = 0; j < width; ++j) {
        sums[j][i] = hn::MulAdd(input, loaded[j], sums[j][i]);
      }
    }
  }

  template <class Row>
  HWY_INLINE void compute(const Product& product) {
    HWY_UNROLL(3)
    for (int64_t j = 0; j < width; ++j) {
      HWY_UNROLL(8)
      for (int64_t i = 0; i < Rows; ++i) {
        sums[j][i] = hn::Zero(floats);
      }
    }
    add<Row>(product, product.inputs, product.weights);
    if (product.rank > 0) {
      add<PlainRow<float>>(product, product.inner, {.numbers = product.up, .width = product.rank});
    }
    HWY_UNROLL(3)
    for (int64_t j = 0; j < width; ++j) {
      HWY_ALIGN float totals[lanes];
      hn::Store(hn::Mul(sum_each(sums[j]), hn::Set(floats, product.scale)), floats, totals);
      for (int64_t i = 0; i < std::min(Rows, product.rows - row); ++i) {
        product.result[(row + i) * product.outputs + outputs[j]] = totals[i];
      }
    }
  }

  int64_t row;
  std::array<int64_t, width> outputs;
  std::array<std::array<Vector, Rows>, width> sums;
};

template <class Row, int64_t Rows>
HWY_NOINLINE void multiply_tile(
    const Product& product, int64_t row, const std::array<int64_t, 3>& outputs) {
  Tile<Rows> tile;
  tile.row = row;
  tile.outputs = outputs;
  tile.template compute<Row>(product);
}

template <class Row>
void multiply_rows(const Product& product, int64_t begin, int64_t end) {
  constexpr int64_t most_rows = HWY_REGISTERS / 4;
  constexpr int64_t few_rows = 2;
  // Each of a tile's outputs comes from its own part of the range. A core reads a few separate
  // streams faster than one.
  const int64_t stride = (end - begin + 2) / 3;
  for (int64_t first = begin; first < begin + stride; ++first) {
    const std::array outputs{
        first, std::min(first + stride, end - 1), std::min(first + 2 * stride, end - 1)};
    for (int64_t row = 0; row < product.rows; row += most_rows) {
      if (product.rows - row <= few_rows) {
        multiply_tile<Row, few_rows>(product, row, outputs);
      } else {
        multiply_tile<Row, most_rows>(product, row, outputs);
      }
    }
  }
}

void multiply_tiles(const Product& product, int64_t begin, int64_t end) {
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
  const hn::Rebind<hwy::bfloat16_t, Floats> halves;
  const Row all(weights, 0);  // Rows hold whole groups, so they can be read as one.
  for (int64_t first = begin * weights.width; first < end * weights.width; first += Row::step) {
    HWY_UNROLL(8)
    for (int64_t offset = 0; offset < Row::step; offset += lanes) {
      const Vector numbers = all.at(first, offset, lanes);
      if (to_bf16) {
        auto* to = static_cast<hwy::bfloat16_t*>(result) + first + offset;
        hn::StoreU(hn::DemoteTo(halves, numbers), halves, to);
      } else {
        hn::StoreU(numbers, floats, static_cast<float*>(result) + first + offset);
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

HWY_EXPORT(multiply_tiles);
HWY_EXPORT(dequantize_rows);

void multiply(const Product& product, int64_t begin, int64_t end) {
  HWY_DYNAMIC_DISPATCH(multiply_tiles)(product, begin, end);
}

void dequantize(const Weights& weights, int64_t begin, int64_t end, bool to_bf16, void* result) {
  HWY_DYNAMIC_DISPATCH(dequantize_rows)(weights, begin, end, to_bf16, result);
}

}  // namespace vlm::kernels
#endif
