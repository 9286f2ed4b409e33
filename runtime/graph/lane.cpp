#include "graph/lane.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/json.hpp"
#include "graph/attribution.hpp"

namespace redraft {

namespace {

/// For what needs the whole of a list.
FailurePtr first_cause(const FailurePtr& failure) {
  if (!failure || failure->elements.empty()) {
    return failure;
  }
  const auto is_spoilt = [](const FailurePtr& element) { return element != nullptr; };
  return first_cause(*std::ranges::find_if(failure->elements, is_spoilt));
}

/// In a list of scores, the lowest one stands in for each that is spoilt.
bool is_usable(const Value& value, const FailurePtr& failure) {
  if (!failure || failure->elements.empty()) {
    return !failure || !value.is_null();
  }
  return value.kind() == RD_LIST && std::ranges::equal(value.list(), failure->elements, is_usable);
}

/// Null counts as false, since a skipped node gives null.
Reading read_condition(
    const Reference& condition,
    const Node& node,
    const Lane& lane,
    std::span<const Outcome> outcomes) {
  const Reading reading = read(condition, lane, outcomes);
  if (!reading.value.is_null() && reading.value.kind() != RD_BOOL) {
    const std::string type = Type::of(reading.value).name();
    const auto message = fmt::format("a condition takes bool, but {} is {}", condition.text, type);
    return {{}, fail(lane.into(node, {}), message).failure};
  }
  return {reading.value == Value(true), first_cause(reading.failure)};
}

/// Whether `when` and `unless` let the node run.
Reading read_conditions(const Node& node, const Lane& lane, std::span<const Outcome> outcomes) {
  const Reading when = node.when ? read_condition(*node.when, node, lane, outcomes) : Reading{true};
  const Reading unless =
      node.unless ? read_condition(*node.unless, node, lane, outcomes) : Reading{false};
  return {
      when.value == Value(true) && unless.value == Value(false),
      blame(when.failure, unless.failure)};
}

std::string describe_misfit(const Input& input, const Value& given) {
  if (given.is_null()) {
    return fmt::format("it needs '{}', but {} is missing", input.port.name, input.from.text);
  }
  return fmt::format(
      "'{}' takes {}, but {} is {}",
      input.port.name,
      input.type().name(),
      input.from.text,
      Type::of(given).name());
}

bool takes_spellings(const Node& node) {
  return node.graph != nullptr ||
         (node.model != nullptr &&
          find_named(node.model->component().inputs, spellings_port) != nullptr);
}

bool is_cell(const Node& node, const Input& input, const Lane& lane) {
  return input.from.kind == Reference::Kind::item && !input.each &&
         lane.origin_of(input.from.path.front()) == Origin::data && !node.carries(input);
}

/// The text of an input that is a cell of the data, and is not text already; else null.
Value spelling_of(const Node& node, const Input& input, const Lane& lane, const Value& value) {
  const Reference& from = input.from;
  if (!is_cell(node, input, lane)) {
    return {};
  }
  const Value& all = lane.item[written_field];
  const Value written = all.is_null() ? all : all[fmt::to_string(fmt::join(from.path, "."))];
  return written.is_null() && value.is_number() ? to_json(value) : written;
}

void add_spellings(const Node& node, Record written, Record& ports) {
  if (!written.empty()) {
    ports.set(node.graph != nullptr ? written_field : spellings_port, std::move(written));
  }
}

/// A text port gets a cell as it was written, and a bool port what a label such as Yes or 0 means.
/// Returns whether the cell's text went to `written` instead.
bool spell(const Node& node, const Input& input, const Lane& lane, Value& value, Record& written) {
  static const Type text("text");
  static const Type boolean("bool");
  if (input.port.type == boolean && is_cell(node, input, lane)) {
    if (const std::optional<bool> truth = as_truth(value)) {
      value = *truth;
    }
  }
  Value spelling = spelling_of(node, input, lane, value);
  const bool is_beside = !spelling.is_null() && input.port.type != text && takes_spellings(node);
  if (is_beside) {
    written.set(input.port.name, std::move(spelling));
  } else if (!spelling.is_null() && input.port.type == text) {
    value = std::move(spelling);
  }
  return is_beside;
}

/// What is left of a value that a bad reply spoilt.
Value remains_of(const Input& input, const Reading& reading) {
  if (reading.failure->elements.empty() || reading.value.kind() != RD_LIST) {
    return {};
  }
  // A list of pictures loses its nulls when it is converted, and the places must stay.
  const auto converted = [&](const Value& value, const FailurePtr& failure) {
    return is_usable(value, failure) ? input.port.type.convert(value).value_or(Value()) : value;
  };
  if (!input.each) {
    return converted(reading.value, reading.failure);
  }
  List elements;
  std::ranges::transform(
      reading.value.list(), reading.failure->elements, std::back_inserter(elements), converted);
  return elements;
}

/// The input that brings the row's key, where the node is a tool that marks a reply by one.
const Input* key_of(const Node& node, const Lane& lane, std::span<const Outcome> outcomes) {
  if (node.model == nullptr || !gives_a_mark(node.model->component())) {
    return nullptr;
  }
  std::vector<const Input*> keys;
  bool has_reply = false;
  for (const Input& input : node.inputs) {
    if (origin_of(input.from, lane, outcomes) != Origin::data ||
        read(input.from, lane, outcomes).failure) {
      has_reply = true;
    } else if (input.from.kind != Reference::Kind::constant && !input.may_be_absent()) {
      keys.push_back(&input);
    }
  }
  return has_reply && keys.size() == 1 ? keys.front() : nullptr;
}

/// The origin of a list of two such values.
Origin joint_origin(Origin one, Origin other) {
  const auto [least, most] = std::minmax(one, other);
  return least == Origin::data && most == Origin::tested ? Origin::tested_and_data : most;
}

/// Returns the bad reply that has taken the whole of its value, if one has.
FailurePtr add_input(
    Outcome& gathered,
    const Input& input,
    Origin origin,
    const Reading& reading,
    std::optional<Value> value) {
  const std::string& port = input.port.name;
  const bool is_bad_reply = reading.failure && reading.failure->tested;
  if (is_bad_reply) {
    value = remains_of(input, reading);
    gathered.by_port[port] = reading.failure;
  } else {
    gathered.failure = blame(gathered.failure, reading.failure);
  }
  gathered.ports.set(port, std::move(value).value_or(Value()));
  if (origin != Origin::data) {
    gathered.origins[port] = origin;
  }
  return is_bad_reply && reading.failure->elements.empty() ? reading.failure : nullptr;
}

}  // namespace

FailurePtr blame(const FailurePtr& first, const FailurePtr& second) {
  return !first || (second && second->tested && !first->tested) ? second : first;
}

FailurePtr failure_of_list(std::vector<FailurePtr> elements) {
  FailurePtr first;
  for (const FailurePtr& failure : elements) {
    if (failure && !failure->tested) {
      return failure;
    }
    first = first ? first : failure;
  }
  if (!first) {
    return nullptr;
  }
  return std::make_shared<Failure>(
      first->status, first->node, first->message, true, std::move(elements));
}

Origin Outcome::origin_of(const std::string& port) const {
  const auto own = origins.find(port);
  return own != origins.end() ? own->second : origin;
}

const FailurePtr& Outcome::failure_of(const std::string& port) const {
  const auto own = by_port.find(port);
  return own != by_port.end() ? own->second : failure;
}

Origin Lane::origin_of(const std::string& field) const {
  const auto own = origins.find(field);
  return own != origins.end() ? own->second : Origin::data;
}

FailurePtr Lane::obstacle() const {
  for (const auto& [field, failure] : spoilt) {
    if (!is_usable(item[field], failure)) {
      return first_cause(failure);
    }
  }
  return nullptr;
}

Lane Lane::into(const Node& node, Outcome inputs) const {
  return {
      root,
      id,
      std::move(inputs.ports),
      (node.seed_by_group ? group_seed : seed).derive(node.name),
      group_seed.derive(node.name),
      path.empty() ? node.name : path + "." + node.name,
      std::move(inputs.origins),
      std::move(inputs.by_port),
      round,
      place,
      memory.is_null() ? memory : memory[node.name]};
}

Lane Lane::at(size_t index) const {
  Lane lane = sample(index);
  lane.group_seed = group_seed.derive(index);
  return lane;
}

Lane Lane::sample(size_t index) const {
  Lane lane = *this;
  lane.seed = seed.derive(index);
  lane.path = fmt::format("{}[{}]", path, index);
  return lane;
}

Outcome fail(const Lane& lane, std::string message, bool tested) {
  return {{}, std::make_shared<Failure>(RD_BAD_INPUT, lane.path, std::move(message), tested)};
}

bool Reading::has_elements() const {
  return value.kind() == RD_LIST && (!failure || !failure->elements.empty());
}

Reading Reading::element(size_t index) const {
  if (!has_elements()) {
    return *this;
  }
  return {value.list()[index], failure ? failure->elements.at(index) : nullptr};
}

bool is_blank_value(const Value& value) {
  return value.is_null() || (value.kind() == RD_TEXT &&
                             value.text().find_first_not_of(" \t\n\v\f\r") == std::string::npos);
}

Reading read(const Reference& reference, const Lane& lane, std::span<const Outcome> outcomes) {
  switch (reference.kind) {
    case Reference::Kind::item: {
      const auto spoilt = lane.spoilt.find(reference.path.front());
      return {
          follow(lane.item, reference.path),
          spoilt != lane.spoilt.end() ? spoilt->second : nullptr};
    }
    case Reference::Kind::node:
      return {
          follow(outcomes[reference.node].ports, reference.path),
          outcomes[reference.node].failure_of(reference.path.front())};
    case Reference::Kind::constant:
      return {reference.constant};
    default:
      List list;
      std::vector<FailurePtr> failures;
      for (const Reference& element : reference.elements) {
        Reading reading = read(element, lane, outcomes);
        list.push_back(std::move(reading.value));
        failures.push_back(std::move(reading.failure));
      }
      return {std::move(list), failure_of_list(std::move(failures))};
  }
}

Origin origin_of(const Reference& reference, const Lane& lane, std::span<const Outcome> outcomes) {
  std::optional<Origin> origin;
  reference.for_each_leaf([&](const Reference& leaf) {
    const Origin own = leaf.kind == Reference::Kind::item
                           ? lane.origin_of(leaf.path.front())
                           : outcomes[leaf.node].origin_of(leaf.path.front());
    if (&leaf == &reference || !read(leaf, lane, outcomes).value.is_null()) {
      origin = joint_origin(origin.value_or(own), own);
    }
  });
  return origin.value_or(Origin::data);
}

std::optional<Outcome> gather_inputs(
    const Node& node, const Lane& lane, std::span<const Outcome> outcomes) {
  const Reading runs = read_conditions(node, lane, outcomes);
  Outcome gathered{{}, runs.failure};
  if (!runs.failure && !runs.value.boolean()) {
    return std::nullopt;
  }

  const Input* key = key_of(node, lane, outcomes);
  bool lacks_key = false;
  bool follows_a_skip = false;
  FailurePtr bad_row;
  FailurePtr bad_reply;
  Record written;
  for (const Input& input : node.inputs) {
    const Origin origin = origin_of(input.from, lane, outcomes);
    Reading reading = read(input.from, lane, outcomes);
    const bool is_spelled = spell(node, input, lane, reading.value, written);
    if (&input == key && is_blank_value(reading.value)) {
      reading.value = {};
      lacks_key = true;
    }
    std::optional<Value> value = input.type().convert(reading.value);
    const bool missing =
        reading.value.is_null() && !is_spelled && (!input.port.optional || input.each);
    const bool is_skipped = missing && input.from.kind == Reference::Kind::node;
    follows_a_skip = follows_a_skip || (is_skipped && !reading.failure);
    if (!reading.failure && !is_skipped && (missing || !value)) {
      const std::string misfit = describe_misfit(input, reading.value);
      const bool tested = !missing && origin == Origin::tested;
      reading.failure = fail(lane.into(node, {}), misfit, tested).failure;
      bad_row = blame(bad_row, origin == Origin::data ? reading.failure : nullptr);
    }

    bad_reply = blame(bad_reply, add_input(gathered, input, origin, reading, std::move(value)));
  }
  // A node that no reply could have run is not the tested model's loss.
  if (gathered.failure) {
    return Outcome{{}, bad_row ? bad_row : blame(gathered.failure, bad_reply)};
  }
  add_spellings(node, std::move(written), gathered.ports);
  const bool is_unmarkable = lacks_key && !gathered.by_port.empty();
  return follows_a_skip || is_unmarkable ? std::nullopt : std::optional(std::move(gathered));
}

}  // namespace redraft
