#pragma once

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <redraft/sdk/component.hpp>

namespace ops {

/// Takes a part of a text by regular expression.
class Extract : public rd::ItemComponent {
 public:
  explicit Extract(const rd::Setup& setup);

  rd::Record process(const rd::Item& item) override;

 private:
  template <class Object>
  using Owned = std::unique_ptr<Object, void (*)(Object*)>;

  /// The first group that took part in the first match, or else the whole match.
  std::optional<std::string_view> search(std::string_view text);

  bool as_number_;
  rd::Value default_;
  Owned<pcre2_code> pattern_;
  Owned<pcre2_match_data> match_;
  Owned<pcre2_match_context> limits_;
};

}  // namespace ops
