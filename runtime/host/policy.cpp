#include "host/policy.hpp"

#include <redraft/cxx/marshal.hpp>

#include "host/library.hpp"

namespace redraft {

Policy::Policy(Instance& instance, Spent spent)
    : instance_(instance),
      spent_(std::move(spent)),
      table_(instance.table<rd_policy>(RD_POLICY_ID)) {
  if (!is_complete(table_)) {
    throw UsageError(
        instance.choice().plugin->library_where,
        instance.choice().use() + " must fill in every function of " RD_POLICY_ID);
  }
}

template <class Function, class... Arguments>
void Policy::invoke(Function function, Arguments... arguments) {
  instance_.retry_on_oom([&] { instance_.invoke(Work::training, function, arguments...); });
}

void Policy::begin(bool keep_reference) {
  instance_.dispatcher().begin(keep_reference, [&] { invoke(table_.begin, keep_reference); });
}

std::vector<Result> Policy::train(
    std::span<const Request> requests,
    const Record& sampling,
    uint32_t flags,
    const Weigh& weigh,
    uint32_t call_flags) {
  const auto forward =
      [](const rd_objective* objective, const rd_item* item, const rd_steps* steps) {
        (**static_cast<const Weigh**>(objective->context))(tag_of(item), rd::read_struct(steps));
      };
  const Weigh* context = &weigh;
  const rd_objective objective{sizeof(rd_objective), static_cast<void*>(&context), flags, forward};
  const Work work = (flags & RD_TRAIN_SCORE_ONLY) != 0 ? Work::calling : Work::training;
  const Callee callee = [&](const rd_call* call, const rd_error* error) {
    const rd_call on_device = instance_.with_stream(*call);
    const auto body = [&](void* self) { return table_.train(self, &on_device, &objective, error); };
    return instance_.enter(body, (flags & RD_TRAIN_CHECK_ONLY) != 0 ? Work::upkeep : work);
  };
  std::vector<Request> tagged(requests.begin(), requests.end());
  for (size_t i = 0; i < tagged.size(); ++i) {
    tagged[i].tag = i;
  }
  const auto began = std::chrono::steady_clock::now();
  std::vector<Result> results =
      instance_.serve(work, tagged, [&](std::span<const Request> some, uint32_t more_flags) {
        return exchange(some, {sampling, call_flags | more_flags}, callee);
      });
  spent_(requests.size(), began);
  return results;
}

double Policy::step(const rd_update& update) {
  const auto here = [&] {
    double norm = 0;
    invoke(table_.step, &update, &norm);
    return norm;
  };
  const auto began = std::chrono::steady_clock::now();
  const double norm = instance_.dispatcher().step(update, here);
  spent_(0, began);
  return norm;
}

Record Policy::gradients() {
  return rd::receive([&](const rd_sink* sink, const rd_error* /*error*/) {
    invoke(table_.gradients, sink);
    return RD_OK;
  });
}

void Policy::save(const std::filesystem::path& folder) {
  instance_.dispatcher().save(folder, [&] { invoke(table_.save, rd::to_c(folder.native())); });
}

void Policy::load(const std::filesystem::path& folder) {
  instance_.dispatcher().load(folder, [&] { invoke(table_.load, rd::to_c(folder.native())); });
}

}  // namespace redraft
