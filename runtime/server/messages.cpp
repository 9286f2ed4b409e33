#include "server/messages.hpp"

#include <fmt/format.h>
#include <simdutf.h>

#include <redraft/cxx/suggest.hpp>

#include "base/fields.hpp"
#include "base/json.hpp"
#include "base/limit.hpp"
#include "graph/scale.hpp"
#include "memory/host_image.hpp"
#include "stages/reads.hpp"

namespace redraft::server {

namespace {

constexpr JsonLimits request_limits{.depth = 64, .fields = 1024, .values = 1'000'000};

Bytes from_data_url(const std::string& url) {
  constexpr std::string_view mark = ";base64,";
  const size_t start = std::string_view(url).substr(0, 256).find(mark);
  if (!url.starts_with("data:") || start == std::string::npos) {
    throw rd::bad_input(
        "expected a data: URL in base64, such as data:image/png;base64,...; the server reads no "
        "file and fetches no URL");
  }
  const std::string_view text = std::string_view(url).substr(start + mark.size());
  Bytes bytes(simdutf::maximal_binary_length_from_base64(text.data(), text.size()));
  const simdutf::result read =
      simdutf::base64_to_binary(text.data(), text.size(), reinterpret_cast<char*>(bytes.data()));
  if (read.error != simdutf::SUCCESS) {
    throw rd::bad_input("its base64 is damaged");
  }
  bytes.resize(read.count);
  return bytes;
}

std::string to_data_url(std::string_view media_type, const Bytes& bytes) {
  std::string url = fmt::format("data:{};base64,", media_type);
  const size_t start = url.size();
  url.resize(start + simdutf::base64_length_from_binary(bytes.size()));
  simdutf::binary_to_base64(reinterpret_cast<const char*>(bytes.data()), bytes.size(), &url[start]);
  return url;
}

/// A data: URL stays text where a port wants that, or may and the tested model wrote it.
Value with_files(const Value& value, Type type, bool is_tested) {
  while (type.is_list()) {
    type = type.element();
  }
  return map_leaves(value, [&](const Value& leaf) -> Value {
    if (leaf.kind() != RD_TEXT) {
      return leaf;
    }
    if (type == Type("bytes")) {
      return from_data_url(leaf.text());
    }
    const bool is_picture = type == Type("image") || (type.may_have_fields() && !is_tested &&
                                                      leaf.text().starts_with("data:image/"));
    return is_picture ? open_image(from_data_url(leaf.text())) : leaf;
  });
}

Value with_urls(const Value& value) {
  return map_leaves(value, [](const Value& leaf) -> Value {
    if (leaf.kind() == RD_IMAGE) {
      constexpr std::array media_types{"image/png", "image/jpeg", "image/webp"};
      const auto format = static_cast<size_t>(format_of(leaf.image()));
      return to_data_url(media_types.at(format), file_of(leaf.image()).bytes());
    }
    return leaf.kind() == RD_BYTES ? to_data_url("application/octet-stream", leaf.bytes()) : leaf;
  });
}

Item read_item(
    const Value& given,
    size_t place,
    const std::vector<Port>& wanted,
    const std::map<std::string, Origin>& tested) {
  if (given.kind() != RD_RECORD) {
    throw rd::bad_input("an item must be an object, with a value for each field");
  }
  std::vector<Record::Field> fields;
  for (const auto& [name, value] : given.record()) {
    const Port* port = find_named(wanted, name);
    try {
      if (name != written_field) {
        fields.emplace_back(
            name, port != nullptr ? with_files(value, port->type, tested.contains(name)) : value);
      }
    } catch (const rd::Error& error) {
      throw rd::Error(error.status(), fmt::format("'{}': {}", name, error.what()));
    }
  }
  return {to_key(given["id"].is_null() ? Value(place) : given["id"]), Record(std::move(fields))};
}

Record outputs_of(const ServedGraph& graph, const LaneResult& result) {
  Record nodes;
  for (size_t i = 0; i < result.readings.size(); ++i) {
    if (const Value& value = result.readings[i].value; !value.is_null()) {
      const auto& [node, port] = graph.outputs()[i];
      Record ports = fields_of(nodes[node]);
      ports.set(port.name, with_urls(value));
      nodes.set(node, std::move(ports));
    }
  }
  return nodes;
}

Value failure_of(const LaneResult& result) {
  const FailurePtr& failure = result.fault ? result.fault : result.bad_reply;
  if (!failure) {
    return {};
  }
  Record record = to_record(*failure);
  record.set("tested", failure->tested);
  const auto turn = std::ranges::find(result.turns, failure->node, &Turn::path);
  if (turn != result.turns.end() && turn->result.output["traceback"].kind() == RD_TEXT) {
    record.set("traceback", turn->result.output["traceback"]);
  }
  return record;
}

Record parse_body(std::string_view body) {
  Value request;
  try {
    request = from_json(body, request_limits);
  } catch (const std::length_error& error) {
    throw Rejection(413, fmt::format("the body has {}", error.what()));
  } catch (const std::exception& error) {
    throw Rejection(400, fmt::format("the body is not JSON: {}", error.what()));
  }
  if (request.kind() != RD_RECORD || request["items"].kind() != RD_LIST) {
    throw Rejection(400, R"(expected {"items": [{...}, ...]})");
  }
  const std::vector<std::string> keys{"items", "tested", "reward"};
  for (const auto& [key, value] : request.record()) {
    if (std::ranges::count(keys, key) == 0) {
      throw Rejection(400, fmt::format("unknown key '{}'{}", key, rd::did_you_mean(key, keys)));
    }
  }
  return request.record();
}

}  // namespace

GraphRequest::GraphRequest(const ServedGraph& graph, std::string_view body) : graph_(graph) {
  const Record request = parse_body(body);
  items_ = request["items"].list();
  if (count() > limits::request_items.value()) {
    throw Rejection(413, "the request is " + limits::request_items.excess());
  }
  const std::optional<Value> tested = Type("list<text>").convert(request["tested"]);
  if (!tested) {
    throw Rejection(400, "'tested' must be a list of the names of fields");
  }
  for (const Value& field : elements_of(*tested)) {
    const std::string name = to_label(field);
    if (find_named(graph.fields(), name) == nullptr) {
      const std::string hint = rd::did_you_mean(name, names_of(graph.fields()));
      throw Rejection(400, fmt::format("the graph reads no field '{}'{}", name, hint));
    }
    origins_[name] = Origin::tested;
  }
  if (const Value& reward = request["reward"]; !reward.is_null()) {
    choose_reward(reward);
  }
}

void GraphRequest::choose_reward(const Value& given) {
  const std::vector<std::string> path = split_path(to_label(given));
  std::vector<std::string> choices;
  for (size_t i = 0; i < graph_.outputs().size(); ++i) {
    const auto& [node, port] = graph_.outputs()[i];
    const bool is_record = port.type == Type("record");
    if (!is_record && !Type("number").accepts(port.type)) {
      continue;
    }
    choices.push_back(fmt::format("{}.{}{}", node, port.name, is_record ? ".FIELD" : ""));
    const bool fits = path.size() > 2 ? port.type.may_have_fields() : !is_record;
    if (path.size() >= 2 && path[0] == node && path[1] == port.name && fits) {
      reward_ = i;
      reward_path_.assign(path.begin() + 2, path.end());
    }
  }
  if (!reward_) {
    const std::string hint = rd::did_you_mean(to_label(given), choices);
    throw Rejection(400, fmt::format("the graph has no number at {}{}", to_json(given), hint));
  }
}

/// An item's seed is the one that it has in a run's first eval stage.
std::shared_ptr<Job> GraphRequest::take_job(uint64_t seed) {
  const List items = std::move(items_);
  auto job = std::make_shared<Job>();
  job->graph = &graph_;
  job->results.resize(items.size());
  std::map<int64_t, int64_t> times_met;
  for (size_t place = 0; place < items.size(); ++place) {
    try {
      const Item item = read_item(items[place], place, graph_.fields(), origins_);
      const int64_t key = key_of(item);
      const Seed own{seed_of_item(seed, 0, key, times_met[key]++)};
      job->lanes.push_back({place, item.id, item.fields, own.derive(size_t{0}), own, "", origins_});
    } catch (const rd::Error& error) {
      job->results[place].fault = std::make_shared<Failure>(error.status(), "", error.what());
    }
  }
  return job;
}

/// As an rl stage pays: a bad reply scores the lowest, and any other failure has no score.
List GraphRequest::rewards_of(const Job& job) const {
  const auto reading_of = [this](const LaneResult& result) {
    return result.readings.empty() ? Reading{{}, result.fault} : result.readings[*reward_];
  };
  List rewards;
  for (const LaneResult& result : job.results) {
    const auto [value, failure] = reading_of(result);
    const Value number =
        value.kind() == RD_RECORD ? follow(value.record(), reward_path_) : Value(value);
    const bool is_sound = !failure && number.is_number() && std::isfinite(number.number());
    rewards.push_back(is_sound ? Value(number.number()) : Value());
  }
  List sound = rewards;
  std::erase(sound, Value());
  const double lowest = score_of_bad_reply(graph_.lowest_at(*reward_, reward_path_), sound);
  for (size_t i = 0; i < rewards.size(); ++i) {
    if (const FailurePtr failure = reading_of(job.results[i]).failure; failure && failure->tested) {
      rewards[i] = lowest;
    }
  }
  return rewards;
}

std::string GraphRequest::answer(const Job& job) const {
  const List rewards = reward_ ? rewards_of(job) : List();
  List results;
  for (const LaneResult& result : job.results) {
    Record entry{{"outputs", Record()}, {"failure", failure_of(result)}};
    try {
      entry.set("outputs", outputs_of(graph_, result));
    } catch (const rd::Error& error) {  // A picture that had not been decoded until now.
      entry.set(
          "failure", failure_of({{}, std::make_shared<Failure>(error.status(), "", error.what())}));
    }
    if (reward_) {
      entry.set("reward", rewards[results.size()]);
    }
    results.emplace_back(std::move(entry));
  }
  return to_json(Record{{"results", std::move(results)}});
}

}  // namespace redraft::server
