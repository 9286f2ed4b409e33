#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "support/component.hpp"

using namespace redraft;
using Catch::Matchers::ContainsSubstring;

namespace {

std::vector<Result> exchange_three(const Callee& callee) {
  return redraft::exchange(testing::requests_for({{{"x", 1}}, {{"x", 1}}, {{"x", 2}}}), {}, callee);
}

void emit_input(const rd_call* call, const rd_item* item) {
  const rd_result result{sizeof(rd_result), RD_OK, item->input, {}};
  call->emit(call, item, &result);
}

}  // namespace

TEST_CASE("results keep the order of the requests, whatever order they are emitted in") {
  std::vector<uint64_t> groups;
  const auto results = exchange_three([&](const rd_call* call, const rd_error* /*error*/) {
    const std::array items{call->next(call), call->next(call), call->next(call)};
    for (const size_t i : {2, 0, 1}) {
      groups.push_back(items[i]->group);
      emit_input(call, items[i]);
    }
    return call->next(call) == nullptr ? RD_OK : RD_FATAL;
  });
  CHECK(results[0].output["x"] == Value(1));
  CHECK(results[2].output["x"] == Value(2));
  CHECK(groups[1] == groups[2]);
  CHECK(groups[0] != groups[1]);
}

TEST_CASE("a call's failure goes only to the items that were not emitted") {
  const auto results = exchange_three([](const rd_call* call, const rd_error* error) {
    emit_input(call, call->next(call));
    error->report(error, RD_TEXT("busy"), {});
    return RD_TRY_AGAIN;
  });
  CHECK(results[0].ok());
  CHECK(results[1].status == RD_TRY_AGAIN);
  CHECK(results[2].message == "busy");
}

TEST_CASE("a failure after the last item loses no result, unless it ends the run") {
  for (const rd_status status : {RD_TIMED_OUT, RD_FATAL}) {
    const auto results = exchange_three([&](const rd_call* call, const rd_error* /*error*/) {
      while (const rd_item* item = call->next(call)) {
        emit_input(call, item);
      }
      return status;
    });
    CHECK(results[0].ok() == (status != RD_FATAL));
  }
}

TEST_CASE("a plugin that breaks the call's rules is told so") {
  const auto results = exchange_three([](const rd_call* call, const rd_error* /*error*/) {
    const rd_item* twice = call->next(call);
    emit_input(call, twice);
    emit_input(call, twice);
    const rd_result unknown{sizeof(rd_result), 1234, {}, {}};
    call->emit(call, call->next(call), &unknown);
    return RD_OK;
  });
  CHECK_THAT(results[0].message, ContainsSubstring("twice"));
  CHECK(results[1].status == RD_FATAL);
  CHECK_THAT(results[2].message, ContainsSubstring("without emitting"));
}
