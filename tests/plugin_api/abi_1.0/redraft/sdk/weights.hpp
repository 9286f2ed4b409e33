#pragma once

#include <redraft/sdk/component.hpp>

namespace rd {

/// Adds the table of weights.h to `Base`, which is Component or a class derived from it.
template <class Base>
class WithWeights : public Base {
 public:
  using Base::Base;

  virtual std::string digest(bool base_weights) = 0;
  virtual void export_to(std::string_view form, const std::filesystem::path& folder) = 0;

  const void* table(std::string_view id) const override {
    static constexpr rd_weights functions{sizeof(rd_weights), c_digest, c_export_to};
    return id == RD_WEIGHTS_ID ? &functions : Base::table(id);
  }

 private:
  static rd_status c_digest(
      void* self, uint32_t flags, const rd_sink* sink, const rd_error* error) {
    return detail::with_self<WithWeights>(self, error, [&](WithWeights& it) {
      put(sink, {{"digest", it.digest((flags & RD_CALL_BASE_WEIGHTS) != 0)}});
    });
  }

  static rd_status c_export_to(void* self, rd_text form, rd_text folder, const rd_error* error) {
    return detail::with_self<WithWeights>(
        self, error, [&](WithWeights& it) { it.export_to(view(form), view(folder)); });
  }
};

}  // namespace rd
