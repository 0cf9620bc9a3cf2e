// classify MODEL.onnx ENGINE: builds the digit classifier, saves it, loads it again, and shows it a drawing of a 7.

#include <ingot/c_api.h>
#include <stdio.h>
#include <stdlib.h>

static const char* const drawing[8] = {
    "..####..", "..#.##..", "....##..", "..#####.", "..####..", "...##...", "...#....", "..##....",
};

static void check(IngotError* error) {
  if (error == NULL) return;
  fprintf(stderr, "error %d: %s\n", (int)ingot_error_code(error), ingot_error_message(error));
  ingot_error_free(error);
  exit(1);
}

static void build(const char* model, const char* path) {
  IngotOptions* options = NULL;
  IngotEngine* engine = NULL;
  check(ingot_options_create(&options));
  check(ingot_options_set(options, "shape", "image=1x1x8x8:1x1x8x8:16x1x8x8"));
  check(ingot_options_set(options, "time_limit", "0"));
  check(ingot_build(model, options, &engine));
  check(ingot_engine_save(engine, path));
  ingot_engine_free(engine);
  ingot_options_free(options);
}

static int classify(const IngotEngine* engine) {
  const IngotTensorInfo* inputs = NULL;
  const IngotTensorInfo* outputs = NULL;
  size_t count = 0;
  check(ingot_engine_inputs(engine, &inputs, &count));
  check(ingot_engine_outputs(engine, &outputs, &count));
  printf("%s takes up to %d rows\n", inputs[0].name, (int)inputs[0].max[0]);

  float pixels[64];
  for (int at = 0; at < 64; ++at) pixels[at] = drawing[at / 8][at % 8] == '#' ? 1.0F : 0.0F;
  float scores[10];
  const int64_t image_shape[] = {1, 1, 8, 8};
  const int64_t scores_shape[] = {1, 10};
  const IngotView image = {pixels, INGOT_FLOAT32, 4, image_shape, INGOT_CPU};
  const IngotView result = {scores, INGOT_FLOAT32, 2, scores_shape, INGOT_CPU};

  IngotContext* context = NULL;
  check(ingot_context_create(engine, 0, &context));
  check(ingot_context_bind(context, inputs[0].name, &image));
  check(ingot_context_bind(context, outputs[0].name, &result));
  check(ingot_context_run(context));
  ingot_context_free(context);

  int best = 0;
  for (int digit = 1; digit < 10; ++digit) best = scores[digit] > scores[best] ? digit : best;
  return best;
}

int main(int count, char** words) {
  if (count != 3) {
    fprintf(stderr, "usage: %s MODEL.onnx ENGINE\n", words[0]);
    return 2;
  }
  build(words[1], words[2]);
  IngotEngine* engine = NULL;
  check(ingot_load(words[2], NULL, &engine));
  printf("it is a %d\n", classify(engine));
  ingot_engine_free(engine);
  return 0;
}
