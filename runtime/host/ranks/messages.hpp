// Records between ranks, packed as those for a child process are.
#pragma once

#include "host/exchange.hpp"
#include "host/ranks/network.hpp"

namespace redraft::ranks {

void send_message(Network& network, int to, Channel channel, const Record& message);

/// One that child::flatten has made.
void send_flat(Network& network, int to, Channel channel, const Bytes& message);

/// Sleeps until that rank's next request, or its answer to one, has come. `on_wake` may throw, to
/// give up.
void await_message(Network& network, int from, const std::function<void()>& on_wake);

Record receive_message(Network& network, int from, Channel channel);

List requests_to_list(std::span<const Request> requests);
std::vector<Request> requests_from(const List& list);

Record to_record(const Result& result);
Result result_from(const Value& fields);
List results_to_list(std::span<const Result> results);
std::vector<Result> results_from(const List& list);

}  // namespace redraft::ranks
