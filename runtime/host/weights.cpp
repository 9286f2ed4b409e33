#include "host/weights.hpp"

namespace redraft {

namespace {

rd_weights table_of(const Instance& instance) {
  return instance.has_table(RD_WEIGHTS_ID) ? instance.table<rd_weights>(RD_WEIGHTS_ID)
                                           : rd_weights{};
}

}  // namespace

Value weights_digest(Instance& instance, uint32_t flags) {
  const rd_weights table = table_of(instance);
  return table.digest != nullptr ? instance.query(Work::upkeep, table.digest, flags)["digest"]
                                 : Value();
}

void export_weights(
    Instance& instance, std::string_view form, const std::filesystem::path& folder) {
  const rd_weights table = table_of(instance);
  const Choice& choice = instance.choice();
  if (table.export_to == nullptr) {
    choice.table.fail(choice.use() + " cannot export its weights; they are in the checkpoints");
  }
  try {
    instance.invoke(Work::upkeep, table.export_to, rd::to_c(form), rd::to_c(folder.native()));
  } catch (const rd::Error& error) {
    if (error.status() == RD_BAD_INPUT) {
      choice.table.fail(error.what());
    }
    throw;
  }
}

}  // namespace redraft
