/* Takes each rollout's reward less the mean of its group.
 * Inputs and options are checked against plugin.toml, so they are present and well typed. */
#include <redraft/sdk/c.h>
#include <stdlib.h>

static double mean_of_scored(rd_list rewards) {
  double sum = 0;
  int scored = 0;
  for (size_t i = 0; i < rewards.count; ++i) {
    if (rewards.items[i].kind != RD_NULL) {
      sum += rewards.items[i].as.real;
      ++scored;
    }
  }
  return scored > 0 ? sum / scored : 0;
}

static rd_status process(void* self, const rd_call* call, const rd_error* error) {
  (void)self;
  for (const rd_item* item = call->next(call); item != NULL; item = call->next(call)) {
    const rd_list rewards = rd_find(item->input, "reward")->as.list;
    rd_value* advantages = calloc(rewards.count, sizeof(rd_value));
    if (advantages == NULL) {
      return rd_report(error, RD_OUT_OF_MEMORY, "out of memory");
    }
    const double mean = mean_of_scored(rewards);
    for (size_t i = 0; i < rewards.count; ++i) {
      const rd_value reward = rewards.items[i];
      advantages[i] = rd_real_value(reward.kind == RD_NULL ? 0 : reward.as.real - mean);
    }
    const rd_field output = {RD_TEXT("advantages"), rd_list_value(advantages, rewards.count)};
    rd_emit(call, item, &output, 1);
    free(advantages);
  }
  return RD_OK;
}

static const rd_component advantage = {
    .struct_size = sizeof(rd_component), .name = "advantage", .call = process};

RD_C_PLUGIN(&advantage)
