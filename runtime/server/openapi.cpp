#include "server/openapi.hpp"

#include <fmt/format.h>

#include "base/json.hpp"
#include "base/limit.hpp"
#include "base/paths.hpp"
#include "config/toml.hpp"

namespace redraft::server {

namespace {

/// `record` with `value` at a path, all but the last step of which exists.
Record with_entry(Record record, std::span<const std::string> path, const Value& value) {
  const std::string& key = path.front();
  record.set(
      key, path.size() == 1 ? value : with_entry(record[key].record(), path.subspan(1), value));
  return record;
}

/// Null fits every type.
Record schema_of_type(const Type& type, const Value& known) {
  if (!type.is_list()) {
    return known[type.name()].record();
  }
  Record list = known["list"].record();
  list.set("items", schema_of_type(type.element(), known));
  return list;
}

Record schema_of_port(const Port& port, const Value& known) {
  Record schema = schema_of_type(port.type, known);
  schema.set("x-port-type", port.type.name());
  if (!port.help.empty()) {
    schema.set("description", port.help);
  }
  return schema;
}

Record item_schema(const ServedGraph& graph, const Value& known) {
  Record fields;
  List required;
  for (const Port& field : graph.fields()) {
    fields.set(field.name, schema_of_port(field, known));
    if (!field.optional) {
      required.emplace_back(field.name);
    }
  }
  return {{"type", "object"}, {"properties", fields}, {"required", required}};
}

Record outputs_schema(const ServedGraph& graph, const Value& known) {
  Record nodes;
  for (const auto& [node, port] : graph.outputs()) {
    if (nodes[node].is_null()) {
      nodes.set(node, Record{{"type", "object"}, {"properties", Record()}});
    }
    const std::vector<std::string> path{node, "properties", port.name};
    nodes = with_entry(std::move(nodes), path, schema_of_port(port, known));
  }
  return {{"type", "object"}, {"properties", nodes}};
}

Record operation_of(const ServedGraph& graph, const Value& parts) {
  Record operation = parts["operation"].record();
  const auto set = [&](const std::string& path, const Value& value) {
    operation = with_entry(std::move(operation), split_path(path), value);
  };
  const std::string request = "requestBody.content.application/json.schema.properties.items";
  const std::string result = "responses.200.content.application/json.schema.properties.results";
  set("operationId", graph.graph().name);
  set("requestBody.x-max-bytes", limits::request_bytes.value());
  set(request + ".maxItems", limits::request_items.value());
  set(request + ".items", item_schema(graph, parts["types"]));
  set(result + ".items.properties.outputs", outputs_schema(graph, parts["types"]));
  return operation;
}

std::string percent_encoded(const std::string& name) {
  std::string encoded;
  for (const unsigned char letter : name) {
    const bool is_plain = std::isalnum(letter) != 0 || letter == '_' || letter == '-';
    encoded += is_plain ? fmt::format("{:c}", letter) : fmt::format("%{:02X}", letter);
  }
  return encoded;
}

}  // namespace

Record openapi_of(std::span<const ServedGraph* const> graphs, bool needs_token) {
  const Value parts = read_toml(own_folder() / "server" / "openapi.toml").value();
  Record whole =
      with_entry(parts["document"].record(), split_path("info.version"), REDRAFT_VERSION);
  for (const ServedGraph* graph : graphs) {
    const std::vector<std::string> path{
        "paths", "/v1/graphs/" + percent_encoded(graph->graph().name)};
    whole = with_entry(std::move(whole), path, Record{{"post", operation_of(*graph, parts)}});
  }
  if (needs_token) {
    whole.set("security", List{Record{{"token", List()}}});
  }
  return whole;
}

}  // namespace redraft::server
