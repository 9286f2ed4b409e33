#include <cmath>
#include <compare>
#include <map>
#include <numeric>
#include <redraft/cxx/text.hpp>
#include <redraft/sdk/plugin.hpp>
#include <redraft/sdk/template.hpp>

#include "extract.hpp"
#include "overlap.hpp"

namespace ops {
namespace {

/// A tool with one output, `value`.
class Operation : public rd::ItemComponent {
 public:
  explicit Operation(const rd::Setup& setup) : options_(setup.options) {}

  rd::Record process(const rd::Item& item) final { return {{"value", compute(item.input)}}; }

 protected:
  const rd::Value& option(std::string_view name) const { return options_[name]; }

 private:
  virtual rd::Value compute(const rd::Record& input) const = 0;

  rd::Record options_;
};

class Compare : public Operation {
 public:
  using Operation::Operation;

 private:
  rd::Value compute(const rd::Record& input) const override {
    if (!input["right"].is_null() && !option("to").is_null()) {
      throw rd::Error(RD_FATAL, "both the input 'right' and the option 'to' are set; keep one");
    }
    const std::string& op = option("op").text();
    rd::Value left = input["left"];
    rd::Value right = option("to").is_null() ? input["right"] : option("to");
    if (op == "==" || op == "!=") {  // As texts, 10 would come before 9.
      spell_beside_text(left, input["as_written"]["left"], right);
      spell_beside_text(right, input["as_written"]["right"], left);
    }
    if (left.is_null() || right.is_null()) {
      return {};
    }
    read_beside_bool(left, right);
    read_beside_bool(right, left);
    const std::partial_ordering order = order_of(left, right);
    if (op == "!=") {
      return order != 0;
    }
    return (order < 0 && op.starts_with('<')) || (order > 0 && op.starts_with('>')) ||
           (order == 0 && op.ends_with('='));
  }

  static void spell_beside_text(
      rd::Value& side, const rd::Value& spelling, const rd::Value& other) {
    if (!spelling.is_null() && other.kind() == RD_TEXT) {
      side = spelling;
    }
  }

  static void read_beside_bool(rd::Value& side, const rd::Value& other) {
    if (side.kind() == RD_TEXT && other.kind() == RD_BOOL) {
      if (const std::optional<bool> label = rd::yes_or_no(side.text())) {
        side = *label;
      }
    }
  }

  std::partial_ordering order_of(const rd::Value& left, const rd::Value& right) const {
    if (left.kind() == RD_INTEGER && right.kind() == RD_INTEGER) {
      return left.integer() <=> right.integer();  // A real would round those past 2^53.
    }
    if (left.is_number() && right.is_number()) {
      return left.number() <=> right.number();
    }
    if (left.kind() == RD_TEXT && right.kind() == RD_TEXT) {
      return left.text() <=> right.text();
    }
    // A constant of the wrong kind fits no item.
    throw rd::Error(
        option("to").is_null() ? RD_BAD_INPUT : RD_FATAL,
        "cannot compare " + rd::kind_name(left.kind()) + " with " + rd::kind_name(right.kind()) +
            "; give two numbers, two texts, or a bool and a yes or no (ops/extract reads a number "
            "from a text, and a table's option 'text' gives a column as text)");
  }
};

class Not : public Operation {
 public:
  using Operation::Operation;

 private:
  rd::Value compute(const rd::Record& input) const override {
    const rd::Value& value = input["value"];
    return value.is_null() ? value : !value.boolean();
  }
};

class WeightedSum : public Operation {
 public:
  using Operation::Operation;

 private:
  rd::Value compute(const rd::Record& input) const override {
    double sum = 0;
    for (const auto& [name, term] : input) {
      if (term.is_null()) {
        return {};
      }
      const rd::Value& weight = option("weights")[name];
      sum += (weight.is_null() ? 1.0 : weight.number()) * term.number();
    }
    return sum;
  }
};

class Group : public Operation {
 public:
  explicit Group(const rd::Setup& setup) : Operation(setup) {
    for (const auto& [name, members] : option("groups").record()) {
      for (const rd::Value& member : members.list()) {
        if (!group_of_.emplace(member.text(), name).second) {
          throw rd::bad_option("groups", "'" + member.text() + "' is listed twice; keep one");
        }
      }
    }
  }

 private:
  rd::Value compute(const rd::Record& input) const override {
    const auto found = group_of_.find(input["text"].text());
    return found == group_of_.end() ? rd::Value() : rd::Value(found->second);
  }

  std::map<std::string, std::string> group_of_;
};

class Overlap : public Operation {
 public:
  using Operation::Operation;

 private:
  rd::Value compute(const rd::Record& input) const override {
    return word_overlap(input["text"].text(), input["reference"].text());
  }
};

class Render : public Operation {
 public:
  explicit Render(const rd::Setup& setup)
      : Operation(setup),
        template_("template", option("template").text(), {}, option("variables")) {}

 private:
  rd::Value compute(const rd::Record& input) const override { return template_.render(input); }

  rd::Template template_;
};

/// Applies a function to those of `values` that are present, and gives null when none is.
template <rd::Value (*Function)(const rd::List&)>
class Reduce : public Operation {
 public:
  using Operation::Operation;

 private:
  rd::Value compute(const rd::Record& input) const override {
    rd::List present = input["values"].list();
    std::erase(present, rd::Value());
    return present.empty() ? rd::Value() : Function(present);
  }
};

rd::Value all(const rd::List& values) {
  return std::ranges::all_of(values, &rd::Value::boolean);
}

rd::Value any(const rd::List& values) {
  return std::ranges::any_of(values, &rd::Value::boolean);
}

rd::Value mean(const rd::List& values) {
  double sum = 0;
  for (const rd::Value& value : values) {
    sum += value.number();
  }
  return sum / static_cast<double>(values.size());
}

rd::Value geometric_mean(const rd::List& values) {
  long double sum = 0;  // With a double, that of 10 and 10 would lie just above 10.
  for (const rd::Value& value : values) {
    if (value.number() < 0) {
      throw rd::bad_port("values", "a geometric mean takes no number below 0");
    }
    sum += std::log(static_cast<long double>(value.number()));
  }
  return static_cast<double>(std::exp(sum / static_cast<long double>(values.size())));
}

rd::Value median(const rd::List& values) {
  rd::List sorted = values;
  std::ranges::sort(sorted, {}, &rd::Value::number);
  return std::midpoint(
      sorted[(sorted.size() - 1) / 2].number(), sorted[sorted.size() / 2].number());
}

rd::Value min(const rd::List& values) {
  return std::ranges::min(values, {}, &rd::Value::number).number();
}

rd::Value max(const rd::List& values) {
  return std::ranges::max(values, {}, &rd::Value::number).number();
}

rd::Value last(const rd::List& values) {
  return values.back();
}

rd::Value first(const rd::List& values) {
  return values.front();
}

}  // namespace
}  // namespace ops

RD_PLUGIN(
    rd::component<ops::Compare>("compare"),
    rd::component<ops::Reduce<ops::all>>("all"),
    rd::component<ops::Reduce<ops::any>>("any"),
    rd::component<ops::Not>("not"),
    rd::component<ops::Reduce<ops::mean>>("mean"),
    rd::component<ops::Reduce<ops::geometric_mean>>("geometric_mean"),
    rd::component<ops::Reduce<ops::median>>("median"),
    rd::component<ops::Reduce<ops::min>>("min"),
    rd::component<ops::Reduce<ops::max>>("max"),
    rd::component<ops::WeightedSum>("weighted_sum"),
    rd::component<ops::Reduce<ops::first>>("first"),
    rd::component<ops::Reduce<ops::last>>("last"),
    rd::component<ops::Extract>("extract"),
    rd::component<ops::Group>("group"),
    rd::component<ops::Overlap>("overlap"),
    rd::component<ops::Render>("template"))
