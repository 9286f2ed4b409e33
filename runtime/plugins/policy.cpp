#include "plugins/policy.hpp"

#include <redraft/cxx/marshal.hpp>

#include "plugins/library.hpp"

namespace redraft {

Policy::Policy(Instance& instance)
    : instance_(instance), table_(instance.table<rd_policy>(RD_POLICY_ID)) {
  if (!is_complete(table_)) {
    throw UsageError(
        instance.choice().plugin->library_where,
        instance.choice().use() + " must fill in every function of " RD_POLICY_ID);
  }
}

template <class Function, class... Arguments>
void Policy::invoke(Function function, Arguments... arguments) {
  try {
    instance_.enter([&](void* self) {
      rd::checked([&](const rd_error* error) { return function(self, arguments..., error); });
    });
  } catch (const rd::Error& error) {
    instance_.throw_fatal(error.status(), error.what());
  }
}

void Policy::begin(bool keep_reference) {
  invoke(table_.begin, keep_reference);
}

std::vector<Result> Policy::train(
    std::span<const Request> requests, const Record& sampling, uint32_t flags, const Weigh& weigh) {
  const auto forward = [](const rd_objective* objective,
                          const rd_item* item,
                          const rd_steps* steps) {
    (**static_cast<const Weigh**>(objective->context))(position_of(item), rd::read_struct(steps));
  };
  const Weigh* context = &weigh;
  const rd_objective objective{sizeof(rd_objective), static_cast<void*>(&context), flags, forward};
  std::vector<Result> results =
      exchange(requests, {sampling}, [&](const rd_call* call, const rd_error* error) {
        return instance_.enter(
            [&](void* self) { return table_.train(self, call, &objective, error); });
      });
  for (const Result& result : results) {
    instance_.throw_if_fatal(result);
  }
  return results;
}

double Policy::step(const rd_update& update) {
  double norm = 0;
  invoke(table_.step, &update, &norm);
  return norm;
}

Record Policy::gradients() {
  return rd::receive([&](const rd_sink* sink, const rd_error* error) {
    return instance_.enter([&](void* self) { return table_.gradients(self, sink, error); });
  });
}

void Policy::save(const std::filesystem::path& folder) {
  invoke(table_.save, rd::to_c(folder.native()));
}

void Policy::load(const std::filesystem::path& folder) {
  invoke(table_.load, rd::to_c(folder.native()));
}

}  // namespace redraft
