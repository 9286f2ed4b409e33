#pragma once

#include <redraft/sdk/component.hpp>

namespace rd {

/// Adds the table of memory.h to `Base`, which is Component or a class derived from it.
template <class Base>
class WithParking : public Base {
 public:
  using Base::Base;

  virtual void park(const std::filesystem::path& folder) = 0;
  virtual void restore() = 0;

  const void* table(std::string_view id) const override {
    static constexpr rd_memory functions{sizeof(rd_memory), c_park, c_restore};
    return id == RD_MEMORY_ID ? &functions : Base::table(id);
  }

 private:
  static rd_status c_park(void* self, rd_text folder, const rd_error* error) {
    return detail::with_self<WithParking>(
        self, error, [&](WithParking& it) { it.park(view(folder)); });
  }

  static rd_status c_restore(void* self, const rd_error* error) {
    return detail::with_self<WithParking>(self, error, [](WithParking& it) { it.restore(); });
  }
};

}  // namespace rd
