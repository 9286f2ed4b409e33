// An owning, immutable rd_value. Copies share lists, records, pixels and tensors.
#pragma once

#include <array>
#include <concepts>
#include <initializer_list>
#include <memory>
#include <redraft/cxx/error.hpp>
#include <redraft/cxx/shared.hpp>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace rd {

class Value;
class Record;
using List = std::vector<Value>;
using Bytes = std::vector<uint8_t>;

inline std::string kind_name(rd_kind kind) {
  constexpr std::array names{
      "null", "bool", "integer", "real", "text", "bytes", "list", "record", "image", "tensor"};
  return names.at(kind);
}

/// Each accessor throws RD_BAD_INPUT when the value is of another kind.
class Value {
 public:
  Value() = default;
  Value(std::same_as<bool> auto boolean) : data_(boolean) {}
  template <std::integral Integer>
    requires(!std::same_as<Integer, bool>)
  Value(Integer integer) : data_(static_cast<int64_t>(integer)) {}
  Value(double real) : data_(real) {}
  Value(std::string text) : data_(std::move(text)) {}
  Value(std::string_view text) : data_(std::string(text)) {}
  Value(const char* text) : data_(std::string(text)) {}
  Value(Bytes bytes) : data_(std::make_shared<const Bytes>(std::move(bytes))) {}
  Value(List list) : data_(std::make_shared<const List>(std::move(list))) {}
  Value(Record record);
  Value(const Image& image) : data_(image) {}
  Value(const Tensor& tensor) : data_(tensor) {}

  rd_kind kind() const { return static_cast<rd_kind>(data_.index()); }
  bool is_null() const { return kind() == RD_NULL; }
  bool is_number() const { return kind() == RD_BOOL || kind() == RD_INTEGER || kind() == RD_REAL; }

  bool boolean() const { return get<RD_BOOL>(); }
  int64_t integer() const { return get<RD_INTEGER>(); }
  const std::string& text() const { return get<RD_TEXT>(); }
  const Bytes& bytes() const { return *get<RD_BYTES>(); }
  const List& list() const { return *get<RD_LIST>(); }
  const Record& record() const { return *get<RD_RECORD>(); }
  const Image& image() const { return get<RD_IMAGE>(); }
  const Tensor& tensor() const { return get<RD_TENSOR>(); }

  /// A real, an integer, or a bool as 0 or 1.
  double number() const {
    if (kind() == RD_BOOL) {
      return boolean() ? 1.0 : 0.0;
    }
    return kind() == RD_INTEGER ? static_cast<double>(integer()) : get<RD_REAL>();
  }

  /// A record's field; null when it is absent or this value is null.
  const Value& operator[](std::string_view name) const;

  bool operator==(const Value& other) const;

 private:
  // In the order of rd_kind.
  using Data = std::variant<
      std::monostate,
      bool,
      int64_t,
      double,
      std::string,
      std::shared_ptr<const Bytes>,
      std::shared_ptr<const List>,
      std::shared_ptr<const Record>,
      Image,
      Tensor>;

  template <rd_kind Kind>
  const std::variant_alternative_t<Kind, Data>& get() const {
    if (kind() != Kind) {
      throw bad_input("expected " + kind_name(Kind) + ", got " + kind_name(kind()));
    }
    return std::get<Kind>(data_);
  }

  Data data_;
};

/// Named values, in the order in which they were set.
class Record {
 public:
  using Field = std::pair<std::string, Value>;

  Record() = default;
  Record(std::initializer_list<Field> fields) : fields_(fields) {}

  /// The names must be unique.
  explicit Record(std::vector<Field> fields) : fields_(std::move(fields)) {}

  const Value* find(std::string_view name) const {
    const auto found = std::ranges::find(fields_, name, &Field::first);
    return found == fields_.end() ? nullptr : &found->second;
  }

  /// Null when absent.
  const Value& operator[](std::string_view name) const {
    static const Value absent;
    const Value* found = find(name);
    return found != nullptr ? *found : absent;
  }

  void set(std::string_view name, Value value) {
    const auto found = std::ranges::find(fields_, name, &Field::first);
    if (found == fields_.end()) {
      fields_.emplace_back(name, std::move(value));
    } else {
      found->second = std::move(value);
    }
  }

  size_t size() const { return fields_.size(); }
  bool empty() const { return fields_.empty(); }
  auto begin() const { return fields_.begin(); }
  auto end() const { return fields_.end(); }
  bool operator==(const Record&) const = default;

 private:
  std::vector<Field> fields_;
};

inline Value::Value(Record record) : data_(std::make_shared<const Record>(std::move(record))) {}

inline const Value& Value::operator[](std::string_view name) const {
  return is_null() ? *this : record()[name];
}

inline bool Value::operator==(const Value& other) const {
  if (data_ == other.data_) {
    return true;
  }
  if (kind() != other.kind()) {
    return false;
  }
  switch (kind()) {
    case RD_BYTES:
      return bytes() == other.bytes();
    case RD_LIST:
      return list() == other.list();
    case RD_RECORD:
      return record() == other.record();
    default:
      return false;
  }
}

}  // namespace rd
