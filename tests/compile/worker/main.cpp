#include "faulty/backend.h"
#include "tune/worker/serve.h"

int main(int argc, char** argv) {
  ingot::worker::serve({argv, argv + argc}, ingot::test::faulty_backend);
}
