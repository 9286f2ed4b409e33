#include "graph/scale.hpp"

#include <cmath>
#include <ranges>

#include "base/fields.hpp"

namespace redraft {

namespace {

/// Null unless the option's value is two numbers that rise.
Value ends_in(const Value& option) {
  const bool fits = option.kind() == RD_LIST && option.list().size() == 2 &&
                    std::ranges::all_of(option.list(), &Value::is_number) &&
                    option.list()[0].number() < option.list()[1].number();
  return fits ? option : Value();
}

Value scale_of_sum(const Value& weights, const Record& inputs) {
  double low = 0;
  double high = 0;
  for (const auto& [name, scale] : inputs) {
    if (scale.kind() != RD_LIST) {
      return {};
    }
    const double weight = weights[name].is_null() ? 1 : weights[name].number();
    low += weight * scale.list()[weight < 0 ? 1 : 0].number();
    high += weight * scale.list()[weight < 0 ? 0 : 1].number();
  }
  return List{low, high};
}

/// Where an option names the port's fields, each of its entries may have its own `key`.
Value scale_in_options(const Choice& choice, const std::string& port, const std::string& key) {
  const Value common = ends_in(choice.options[key]);
  Record fields;
  for (const Option& option : choice.component->options) {
    const Value& entries = choice.options[option.name];
    if (std::ranges::count(option.names_outputs, port) > 0 && !entries.is_null()) {
      for (const auto& [field, entry] : entries.record()) {
        const Value own = entry.kind() == RD_RECORD ? ends_in(entry[key]) : Value();
        fields.set(field, own.is_null() ? common : own);
      }
    }
  }
  return fields.empty() ? common : fields;
}

/// That of a field which its `type`, `min` and `max` describe. A text's are its length.
Value scale_of_field(const Value& field) {
  if (field.kind() != RD_RECORD || field["type"] == Value("text")) {
    return {};
  }
  return field["type"] == Value("bool") ? List{false, true}
                                        : ends_in(List{field["min"], field["max"]});
}

/// For a port that holds all the fields that `option` describes, or else the last of them.
Value scale_of_fields(const Option& option, const Value& entries, const std::string& port) {
  Record fields;
  Value last;
  for (const auto& [name, entry] : fields_of(entries)) {
    last = scale_of_field(entry);
    fields.set(name, last);
  }
  return std::ranges::count(option.names_outputs, port) > 0 ? fields : last;
}

Value scale_of_port(const Choice& choice, const Port& port, const Record& inputs) {
  if (port.type.element() == Type("bool")) {
    return List{false, true};
  }
  if (port.scale.kind() != RD_TEXT) {
    return port.scale;
  }
  const std::string& name = port.scale.text();
  const Option* option = find_named(choice.component->options, name);
  if (option == nullptr) {
    return inputs[name];
  }
  if (!option->names_outputs.empty()) {
    return scale_of_fields(*option, choice.options[name], port.name);
  }
  return option->names_inputs ? scale_of_sum(choice.options[name], inputs)
                              : scale_in_options(choice, port.name, name);
}

}  // namespace

GraphScales::GraphScales(const Graph& graph, Record item)
    : item_(std::move(item)), outputs_(graph.nodes.size()) {
  for (const size_t index : graph.levels | std::views::join) {
    const Node& node = graph.nodes[index];
    Record inputs;
    for (const Input& input : node.inputs) {
      inputs.set(input.port.name, node.carries(input) ? Value() : of(input.from));
    }
    outputs_[index] = output_scales(node, inputs);
  }
}

Value GraphScales::of(const Reference& reference) const {
  if (reference.kind == Reference::Kind::constant) {
    const Value& constant = reference.constant;
    return constant.is_number() ? List{constant, constant} : Value();
  }
  if (reference.kind == Reference::Kind::list) {
    Value scale = reference.elements.empty() ? Value() : of(reference.elements.front());
    for (const Reference& element : reference.elements) {
      scale = joint_scale(scale, of(element));
    }
    return scale;
  }
  const Record& ports = reference.kind == Reference::Kind::item ? item_ : outputs_[reference.node];
  Value scale = ports[reference.path.front()];
  for (const std::string& field : reference.path | std::views::drop(1)) {
    scale = field_scale(scale, field);
  }
  return scale;
}

Record output_scales(const Node& node, const Record& inputs) {
  Record scales;
  if (node.model != nullptr) {
    for (const Port& port : node.model->component().outputs) {
      scales.set(port.name, scale_of_port(node.model->choice, port, inputs));
    }
  } else {
    const GraphScales inner(*node.graph, inputs);
    for (size_t i = 0; i < node.graph->outputs.size(); ++i) {
      scales.set(node.graph->output_names[i], inner.of(node.graph->outputs[i]));
    }
  }
  if (!node.versus.empty()) {
    scales.set(preference_port, List{0, 1});
  }
  if (node.repeat) {
    scales.set("rounds", List{1, node.repeat->max});
  }
  return scales;
}

Value field_scale(const Value& scale, std::string_view field) {
  return scale.kind() == RD_RECORD ? scale[field] : scale;
}

Value joint_scale(const Value& one, const Value& other) {
  if (one.is_null() || one.kind() != other.kind()) {
    return {};
  }
  if (one.kind() == RD_LIST) {
    return List{
        std::ranges::min(one.list()[0], other.list()[0], {}, &Value::number),
        std::ranges::max(one.list()[1], other.list()[1], {}, &Value::number)};
  }
  Record fields = one.record();
  for (const auto& [name, scale] : other.record()) {
    const Value* known = one.record().find(name);
    fields.set(name, known != nullptr ? joint_scale(*known, scale) : scale);
  }
  return fields;
}

Value bottom_of(const Value& scale) {
  if (scale.kind() != RD_RECORD) {
    return scale.is_null() ? scale : scale.list().front();
  }
  Record fields;
  for (const auto& [name, field] : scale.record()) {
    fields.set(name, bottom_of(field));
  }
  return fields;
}

double score_of_bad_reply(const Value& lowest, const List& others) {
  double score = lowest.is_number() ? lowest.number() : 0;
  for (const Value& other : others) {
    if (other.is_number() && std::isfinite(other.number())) {
      score = std::min(score, other.number());
    }
  }
  return score;
}

}  // namespace redraft
