// Runs inferences behind an X11 window until its connection is killed, as when a window manager closes it.
// Xlib then calls exit from deep inside the event loop.

#include <atomic>
#include <cstdlib>
#include <thread>

#include "networks.h"

// Last, since its macros have everyday names.
#include <X11/Xlib.h>

namespace {

std::optional<ingot::Engine> shown_engine;
std::atomic<int> frames = 0;

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape)
  Display* display = XOpenDisplay(nullptr);
  Display* manager = XOpenDisplay(nullptr);
  if (display == nullptr || manager == nullptr) return 1;
  XSetIOErrorHandler([](Display*) -> int { std::exit(42); });
  const Window window = XCreateSimpleWindow(display, DefaultRootWindow(display), 0, 0, 64, 64, 0, 0, 0);
  XMapWindow(display, window);
  XSync(display, False);

  shown_engine = ingot::build(example::tiny_transformer(), example::quick_options());
  std::thread([engine = *shown_engine] {
    for (;;) engine.run(example::tiny_image(frames++));
  }).detach();
  while (frames < 3) std::this_thread::yield();

  XKillClient(manager, window);
  XSync(manager, False);
  for (XEvent event;;) XNextEvent(display, &event);
}
