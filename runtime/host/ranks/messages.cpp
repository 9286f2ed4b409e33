#include "host/ranks/messages.hpp"

#include <thread>

#include "host/isolation/flat.hpp"

namespace redraft::ranks {

void send_message(Network& network, int to, Channel channel, const Record& message) {
  send_flat(network, to, channel, child::flatten(message));
}

void send_flat(Network& network, int to, Channel channel, const Bytes& message) {
  const uint64_t size = message.size();
  network.send(to, channel, {reinterpret_cast<const uint8_t*>(&size), sizeof(size)});
  network.send(to, channel, message);
}

/// MPI's own wait would take a core from the ranks that have work. Each sleep is a small share of
/// the wait so far, so a quick answer is seen quickly.
void await_message(Network& network, int from, const std::function<void()>& on_wake) {
  using namespace std::chrono_literals;
  using Clock = std::chrono::steady_clock;
  const Clock::time_point began = Clock::now();
  while (!network.has_message(from, Channel::requests)) {
    on_wake();
    std::this_thread::sleep_for(
        std::clamp<Clock::duration>((Clock::now() - began) / 32, 10us, 4ms));
  }
}

Record receive_message(Network& network, int from, Channel channel) {
  uint64_t size = 0;
  network.receive(from, channel, {reinterpret_cast<uint8_t*>(&size), sizeof(size)});
  Bytes message(size);
  network.receive(from, channel, message);
  return child::unflatten(message).record();
}

List requests_to_list(std::span<const Request> requests) {
  List list;
  for (const Request& request : requests) {
    list.emplace_back(
        Record{
            {"input", request.input},
            {"id", request.id},
            {"seed", request.seed},
            {"group", request.group},
            {"positional_seed", request.positional_seed},
            {"memory", request.memory}});
  }
  return list;
}

std::vector<Request> requests_from(const List& list) {
  std::vector<Request> requests;
  for (const Value& fields : list) {
    requests.push_back(
        {.input = fields["input"].record(),
         .id = fields["id"].text(),
         .seed = static_cast<uint64_t>(fields["seed"].integer()),
         .group = static_cast<uint64_t>(fields["group"].integer()),
         .positional_seed = static_cast<uint64_t>(fields["positional_seed"].integer()),
         .memory = fields["memory"]});
  }
  return requests;
}

Record to_record(const Result& result) {
  return {{"status", result.status}, {"output", result.output}, {"message", result.message}};
}

Result result_from(const Value& fields) {
  return {
      static_cast<rd_status>(fields["status"].integer()),
      fields["output"].record(),
      fields["message"].text()};
}

List results_to_list(std::span<const Result> results) {
  List list;
  std::ranges::transform(results, std::back_inserter(list), to_record);
  return list;
}

std::vector<Result> results_from(const List& list) {
  std::vector<Result> results;
  std::ranges::transform(list, std::back_inserter(results), result_from);
  return results;
}

}  // namespace redraft::ranks
