#include "graph/attribution.hpp"

#include <ranges>

namespace redraft {

namespace {

/// With no port named, any input may be the bad one, so none may be another's. A constant
/// has been checked, unless its port takes several types.
bool takes_only_from_tested(const Node& node, const Lane& lane) {
  auto given = node.inputs | std::views::filter([&](const Input& input) {
                 const bool is_checked = input.from.kind == Reference::Kind::constant &&
                                         input.port.type != Type() &&
                                         input.port.type != Type("scalar");
                 return !is_checked && !lane.item[input.port.name].is_null();
               });
  return !given.empty() && std::ranges::all_of(given, [&](const Input& input) {
    return lane.origin_of(input.port.name) == Origin::tested;
  });
}

bool is_caused_by_tested(const Node& node, const Lane& lane, const Answer& answer, bool is_tested) {
  if (is_tested && (is_bad_reply(answer.status) || answer.status == RD_REFUSED)) {
    return true;
  }
  const bool rejects_input = answer.status == RD_BAD_INPUT;
  if (const Value& port = answer.output["at_fault"]; rejects_input && port.kind() == RD_TEXT) {
    return lane.origin_of(port.text()) == Origin::tested;
  }
  return (rejects_input || answer.status == RD_UNREADABLE) &&
         is_plain_tool(node.model->component()) && takes_only_from_tested(node, lane);
}

/// Whether a tool's `text` may hold some of the data that it took.
bool quotes_data(const Node& node, const Lane& lane, const std::string& text) {
  return std::ranges::any_of(node.inputs, [&](const Input& input) {
    const Value& value = lane.item[input.port.name];
    const Origin origin = lane.origin_of(input.port.name);
    const bool is_picture = input.port.type.element() == Type("image");
    if (input.from.kind == Reference::Kind::constant || value.is_null() || is_picture) {
      return false;
    }
    const bool is_absent = value.kind() == RD_TEXT && text.find(value.text()) == std::string::npos;
    return origin == Origin::tested_and_data || (origin == Origin::data && !is_absent);
  });
}

/// A tool that works on the data has accepted it, but one that joins it to a reply has not.
Origin origin_of_output(const Node& node, const Lane& lane, const Value& output) {
  const auto takes = [&](Origin origin) {
    return std::ranges::count(lane.origins | std::views::values, origin) > 0;
  };
  if (!is_plain_tool(node.model->component()) || takes(Origin::other_model)) {
    return Origin::other_model;
  }
  if (!takes(Origin::tested) && !takes(Origin::tested_and_data)) {
    return Origin::data;
  }
  const bool is_joint = output.kind() == RD_TEXT && quotes_data(node, lane, output.text());
  return is_joint ? Origin::tested_and_data : Origin::tested;
}

}  // namespace

bool is_plain_tool(const ComponentSpec& component) {
  return !component.prompted && !component.remote && !component.uses_device &&
         !component.trainable && component.role != "chat" && component.role != "judge";
}

bool gives_a_mark(const ComponentSpec& component) {
  if (!is_plain_tool(component) || component.role != "tool" || component.outputs.size() != 1) {
    return false;
  }
  const Port& output = component.outputs.front();
  return output.type == Type("bool") || output.scale.kind() == RD_LIST;
}

Record input_for(const ComponentSpec& component, const Lane& lane) {
  Record input = lane.item;
  if (component.prompted && find_named(component.inputs, origins_port) != nullptr) {
    List made;
    for (const auto& [port, value] : lane.item) {
      if (!value.is_null() && lane.origin_of(port) != Origin::data) {
        made.emplace_back(port);
      }
    }
    input.set(origins_port, made.empty() ? Value() : std::move(made));
  }
  return input;
}

Outcome outcome_of(const Node& node, const Lane& lane, Answer answer, bool is_tested) {
  if (!answer.ok()) {
    const bool tested = is_caused_by_tested(node, lane, answer, is_tested);
    return {{}, std::make_shared<Failure>(answer.status, lane.path, answer.message, tested)};
  }
  Outcome outcome{
      .ports = std::move(answer.output),
      .origin = is_tested ? Origin::tested : origin_of_output(node, lane, {})};
  for (const auto& [port, value] : outcome.ports) {
    if (!is_tested && value.kind() == RD_TEXT) {
      outcome.origins[port] = origin_of_output(node, lane, value);
    }
  }
  return outcome;
}

}  // namespace redraft
