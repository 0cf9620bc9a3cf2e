// Runs inferences behind an X11 window until its connection is killed, as when a window manager closes it.
// Xlib then calls exit from deep inside the event loop.

#include <atomic>
#include <cstdlib>
#include <thread>

#include "leftovers.h"

// Last, since its macros have everyday names.
#include <X11/Xlib.h>

namespace {

example::Leftovers leftovers;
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

  leftovers.fill();
  std::thread([engine = leftovers.engine()] {
    for (;;) engine.run(example::tiny_image(frames++));
  }).detach();
  while (frames < 3) std::this_thread::yield();

  XKillClient(manager, window);
  XSync(manager, False);
  for (XEvent event;;) XNextEvent(display, &event);
}
