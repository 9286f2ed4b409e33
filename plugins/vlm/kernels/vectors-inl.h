// What the kernels do alike with vectors. Highway includes this once for each instruction set.
#if defined(VLM_KERNELS_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef VLM_KERNELS_VECTORS_INL_H
#undef VLM_KERNELS_VECTORS_INL_H
#else
#define VLM_KERNELS_VECTORS_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include <array>

HWY_BEFORE_NAMESPACE();
namespace vlm::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
inline constexpr Floats floats;
inline constexpr int64_t lanes = hn::MaxLanes(floats);

/// The lanes after the first `count` are zero.
HWY_INLINE Vector load(const float* numbers, int64_t count = lanes) {
  return count == lanes ? hn::LoadU(floats, numbers) : hn::LoadN(floats, numbers, count);
}

HWY_INLINE Vector load(const hwy::bfloat16_t* numbers, int64_t count = lanes) {
  const hn::Rebind<hwy::bfloat16_t, Floats> halves;
  return hn::PromoteTo(
      floats, count == lanes ? hn::LoadU(halves, numbers) : hn::LoadN(halves, numbers, count));
}

HWY_INLINE void store(Vector vector, float* numbers, int64_t count = lanes) {
  if (count == lanes) {
    hn::StoreU(vector, floats, numbers);
  } else {
    hn::StoreN(vector, floats, numbers, count);
  }
}

HWY_INLINE void store(Vector vector, hwy::bfloat16_t* numbers, int64_t count = lanes) {
  const hn::Rebind<hwy::bfloat16_t, Floats> halves;
  if (count == lanes) {
    hn::StoreU(hn::DemoteTo(halves, vector), halves, numbers);
  } else {
    hn::StoreN(hn::DemoteTo(halves, vector), halves, numbers, count);
  }
}

/// Calls `visit` with the offset of each vector in `size` numbers, and how many of them it holds.
template <class Visit>
HWY_INLINE void for_each_vector(int64_t size, Visit visit) {
  int64_t offset = 0;
  for (; offset + lanes <= size; offset += lanes) {
    visit(offset, lanes);
  }
  if (offset < size) {
    visit(offset, size - offset);
  }
}

/// Lane i is the sum of vector i's lanes, added in an order that does not depend on `Count`.
template <size_t Count, int64_t Width = lanes>
HWY_INLINE Vector sum_each(const std::array<Vector, Count>& vectors) {
  if constexpr (Width == 1) {
    return vectors[0];
  } else {
    std::array<Vector, (Count + 1) / 2> halved;
    HWY_UNROLL(8)
    for (size_t i = 0; i < halved.size(); ++i) {
      const Vector low = vectors[2 * i];
      const Vector high = vectors[std::min(2 * i + 1, Count - 1)];
      halved[i] = hn::Add(hn::ConcatEven(floats, high, low), hn::ConcatOdd(floats, high, low));
    }
    return sum_each<halved.size(), Width / 2>(halved);
  }
}

/// A softmax's numerator. Shares below e^-50 change no sum, and would soon be denormal numbers,
/// which are very slow.
HWY_INLINE Vector exp_or_zero(Vector gap) {
  const Vector negligible = hn::Set(floats, -50);
  return hn::IfThenZeroElse(hn::Lt(gap, negligible), hn::Exp(floats, hn::Max(gap, negligible)));
}

}  // namespace vlm::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
