/* A plugin in plain C99: y is x written `times` times in a row. */

#include <ingot/plugin_abi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int32_t create(void* self, const IngotAttribute* attributes, int32_t count, void** instance, IngotMessage* error) {
  (void)self;
  if (count != 1 || attributes[0].kind != INGOT_ATTRIBUTE_INT || (*instance = malloc(sizeof(int64_t))) == NULL) {
    return snprintf(error->text, sizeof(error->text), "it takes one integer");
  }
  memcpy(*instance, attributes[0].value.data, sizeof(int64_t));
  return 0;
}

static int32_t infer_outputs(void* instance, IngotShapeCall* call, IngotMessage* error) {
  if (call->input_count != 1 || call->inputs[0].rank != 1 || call->inputs[0].type != 1) {
    return snprintf(error->text, sizeof(error->text), "it takes one float32 vector");
  }
  const IngotSize times = call->constant(call, *(int64_t*)instance);
  const IngotSize length = call->combine(call, INGOT_SIZE_MULTIPLY, call->inputs[0].shape[0], times);
  const IngotType output = {1, 1, &length};
  call->add_output(call, &output);
  return 0;
}

static int32_t run_cpu(void* instance, const IngotCall* call, IngotMessage* error) {
  (void)error;
  const size_t bytes = (size_t)call->inputs[0].shape[0] * sizeof(float);
  for (size_t copy = 0; copy < (size_t)*(int64_t*)instance; ++copy) {
    memcpy((char*)call->outputs[0].data + copy * bytes, call->inputs[0].data, bytes);
  }
  return 0;
}

const IngotPlugin* ingot_plugin(int32_t index, IngotMessage* error) {
  static int64_t two = 2;
  static const IngotAttribute times = {"times", INGOT_ATTRIBUTE_INT, {&two, 7, 0, NULL}};
  static const IngotPlugin plugin = {.abi_version = INGOT_PLUGIN_ABI_VERSION,
                                     .domain = "test",
                                     .name = "Repeat",
                                     .version = 1,
                                     .default_count = 1,
                                     .defaults = &times,
                                     .create = create,
                                     .destroy = free,
                                     .infer_outputs = infer_outputs,
                                     .run_cpu = run_cpu};
  (void)error;
  return index == 0 ? &plugin : NULL;
}
