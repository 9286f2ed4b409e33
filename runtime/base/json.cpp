#include "base/json.hpp"

#include <fmt/format.h>

#include <redraft/cxx/json.hpp>
#include <redraft/cxx/text.hpp>
#include <span>

namespace redraft {

namespace {

/// The same text as nlohmann's `dump`, on which stored digests rest, without the cost of its tree.
class JsonWriter {
 public:
  JsonWriter(std::string& out, int indent) : out_(out), indent_(indent) {}

  void write(const Value& value) {
    switch (value.kind()) {
      case RD_BOOL:
        out_ += value.boolean() ? "true" : "false";
        return;
      case RD_INTEGER:
        out_ += fmt::format_int(value.integer()).c_str();
        return;
      case RD_REAL:
        out_ += rd::Json(value.number()).dump();
        return;
      case RD_TEXT:
        return write_text(value.text());
      case RD_LIST:
        return write_each('[', value.list(), ']');
      case RD_RECORD:
        return write_each('{', value.record(), '}');
      default:
        out_ += "null";
    }
  }

 private:
  void write(const Record::Field& field) {
    write_text(field.first);
    out_ += indent_ < 0 ? ":" : ": ";
    write(field.second);
  }

  void write_text(const std::string& text) {
    const auto is_plain = [](unsigned char c) {
      return c >= ' ' && c <= '~' && c != '"' && c != '\\';
    };
    if (std::ranges::all_of(text, is_plain)) {
      out_.append(1, '"').append(text).append(1, '"');
    } else {
      // A model may stop in the middle of a character.
      out_ += rd::Json(text).dump(-1, ' ', false, rd::Json::error_handler_t::replace);
    }
  }

  void write_each(char open, const auto& elements, char close) {
    out_ += open;
    ++depth_;
    bool has_any = false;
    for (const auto& element : elements) {
      if (std::exchange(has_any, true)) {
        out_ += ',';
      }
      start_line();
      write(element);
    }
    --depth_;
    if (has_any) {
      start_line();
    }
    out_ += close;
  }

  void start_line() {
    if (indent_ >= 0) {
      out_.append(1, '\n').append(depth_ * indent_, ' ');
    }
  }

  std::string& out_;
  int indent_;
  size_t depth_ = 0;
};

/// Makes what `rd::json_to_value` would, from the parser's events.
class ValueBuilder final : public nlohmann::json_sax<rd::Json> {
 public:
  explicit ValueBuilder(const JsonLimits& limits) : limits_(limits) {}

  Value result() && { return std::move(pending_.front().second); }

  bool null() override { return add({}); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(int64_t value) override { return add(value); }
  bool number_unsigned(uint64_t value) override { return add(rd::json_to_value(value)); }
  bool number_float(double value, const std::string& /*text*/) override { return add(value); }
  bool string(std::string& text) override { return add(text); }
  bool binary(binary_t& /*bytes*/) override { return add({}); }
  bool start_object(size_t /*size*/) override { return open(); }
  bool start_array(size_t /*size*/) override { return open(); }

  bool key(std::string& name) override {
    require(members().size() < limits_.fields, limits_.fields, "fields in one object");
    key_ = name;
    return true;
  }

  bool end_object() override {
    std::vector<Record::Field> fields;
    fields.reserve(members().size());
    for (Record::Field& member : members()) {
      const auto twin = std::ranges::find(fields, member.first, &Record::Field::first);
      (twin != fields.end() ? *twin : fields.emplace_back()) = std::move(member);
    }
    return close(Record(std::move(fields)));
  }

  bool end_array() override {
    List list;
    list.reserve(members().size());
    for (Record::Field& member : members()) {
      list.push_back(std::move(member.second));
    }
    return close(std::move(list));
  }

  bool parse_error(
      size_t /*position*/,
      const std::string& /*token*/,
      const rd::Json::exception& error) override {
    throw std::runtime_error(error.what());
  }

 private:
  static void require(bool is_within, size_t limit, const char* unit) {
    if (!is_within) {
      throw std::length_error(fmt::format("more than {} {}", limit, unit));
    }
  }

  bool add(Value value) {
    require(++count_ <= limits_.values, limits_.values, "values");
    pending_.emplace_back(std::exchange(key_, {}), std::move(value));
    return true;
  }

  bool open() {
    require(starts_.size() < limits_.depth, limits_.depth, "levels");
    starts_.push_back(pending_.size() + 1);
    return add({});
  }

  std::span<Record::Field> members() { return std::span(pending_).subspan(starts_.back()); }

  bool close(Value value) {
    pending_.resize(starts_.back());
    pending_.back().second = std::move(value);
    starts_.pop_back();
    return true;
  }

  std::vector<Record::Field> pending_;  ///< Each open list or record, followed by its members.
  std::vector<size_t> starts_;          ///< Where the members of each of those start.
  std::string key_;
  JsonLimits limits_;
  size_t count_ = 0;
};

}  // namespace

std::string to_json(const Value& value, int indent) {
  std::string text;
  JsonWriter(text, indent).write(value);
  return text;
}

std::string to_label(const Value& value) {
  return value.kind() == RD_TEXT ? value.text() : to_json(value);
}

std::string to_key(const Value& value) {
  // Adding zero turns -0 into 0.
  return value.kind() == RD_REAL ? fmt::to_string(value.number() + 0.0) : to_label(value);
}

std::optional<bool> as_verdict(const Value& value) {
  return rd::yes_or_no(to_label(value));
}

std::optional<bool> as_truth(const Value& value) {
  const std::string key = to_key(value);
  return key == "0" || key == "1" ? std::optional(key == "1") : as_verdict(value);
}

Value from_json(std::string_view text, const JsonLimits& limits) {
  ValueBuilder builder(limits);
  rd::Json::sax_parse(text, &builder);
  return std::move(builder).result();
}

}  // namespace redraft
