#include "support/component.hpp"

#include <cstdlib>
#include <fstream>
#include <redraft/cxx/marshal.hpp>

#include "config/toml.hpp"

namespace redraft::testing {

namespace {

Choice choose(const std::string& use, const std::string& options, size_t budget) {
  Choice choice = catalog().choose(parse_toml("use = '" + use + "'\n" + options, "options.toml"));
  choice.budget = budget;
  return choice;
}

}  // namespace

const Catalog& catalog() {
  static const Catalog built({});
  return built;
}

std::vector<Request> requests_for(const std::vector<Record>& inputs) {
  std::vector<Request> requests;
  requests.reserve(inputs.size());
  for (const Record& input : inputs) {
    requests.push_back({input, std::to_string(requests.size()), requests.size()});
  }
  assign_groups(requests);
  return requests;
}

Component::Component(
    const std::string& use, const std::string& options, uint64_t seed, int threads, size_t budget)
    : instance_(use, choose(use, options, budget), seed, threads) {}

CallMode Component::mode(const std::string& changes, uint32_t flags) const {
  const bool for_rollouts = (flags & RD_CALL_ROLLOUTS) != 0;
  return {instance_.choice().sampling({parse_toml(changes, "sampling.toml")}, for_rollouts), flags};
}

std::vector<Result> Component::call(const std::vector<Record>& inputs) {
  return call(inputs, mode());
}

std::vector<Result> Component::call(const std::vector<Record>& inputs, const CallMode& mode) {
  return instance_.call(requests_for(inputs), mode);
}

Result Component::call_one(const Record& input) {
  return call(std::vector{input}).front();
}

Result Component::call_prompted(rd_call_function rd_prompted::* function, const Record& input) {
  const auto table = instance_.table<rd_prompted>(RD_PROMPTED_ID);
  return instance_.call(table.*function, requests_for({input})).front();
}

Result Component::ask(const Record& input) {
  return call_prompted(&rd_prompted::ask, input);
}

Result Component::read(const Record& input, const std::string& reply_text) {
  const Record reply{{"content", List{reply_text}}, {"finish", "stop"}};
  return call_prompted(&rd_prompted::read, {{"input", input}, {"replies", List{reply}}});
}

Result Component::write(const Record& input, const Record& target) {
  return call_prompted(&rd_prompted::write, {{"input", input}, {"target", target}});
}

Record Component::describe() {
  const auto table = instance_.table<rd_source>(RD_SOURCE_ID);
  return rd::receive([&](const rd_sink* sink, const rd_error* error) {
    return instance_.enter([&](void* self) { return table.describe(self, sink, error); });
  });
}

TemporaryFolder::TemporaryFolder() {
  std::string pattern = std::filesystem::temp_directory_path() / "redraft-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) {
    throw std::runtime_error("cannot make the folder " + pattern);
  }
  path_ = std::filesystem::canonical(pattern);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path TemporaryFolder::write(
    const std::string& name, std::string_view content) const {
  std::filesystem::path file = path_ / name;
  std::filesystem::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << content;
  return file;
}

}  // namespace redraft::testing
