#include "tune/worker/serve.h"

int main(int argc, char** argv) {
  ingot::worker::serve({argv, argv + argc}, ingot::backend_for);
}
