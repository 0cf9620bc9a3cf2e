"""The code that guards the host against each reported crash, and the tests that need it."""

from dataclasses import dataclass


@dataclass
class Protection:
    name: str
    file: str
    code: str
    switched: str  # The same code, but that it is left out where OUT is true.
    tests: list[str]  # Each "cpu|fake SUITE FILTER".

    def with_switch(self, source: str) -> str:
        if source.count(self.code) != 1:
            raise ValueError(f"{self.file} does not hold this once: {self.code}")
        out = f'(std::getenv("WITHOUT") == std::string_view("{self.name}"))'
        return "#include <cstdlib>\n#include <string_view>\n" + source.replace(
            self.code, self.switched.replace("OUT", out)
        )


def both(*tests: str) -> list[str]:
    return [f"{device} {test}" for test in tests for device in ("cpu", "fake")]


def exits(*ways: str) -> list[str]:
    return [f"api *Exit*{way}" for way in ways]


PROTECTIONS = [
    # Threads
    Protection(
        "an arena for each context",
        "src/runtime/session.cpp",
        "  return is_lent ? lent_arena.data() : arena_.data();",
        "  static const auto* const shared = OUT ? new auto(executable_->device().allocate(1 << 20)) : nullptr;\n"
        "  return shared ? static_cast<std::byte*>(shared->get()) : arena_.data();",
        both("api Threads.ShareOneEngine", "api Threads.UseAnEngineEach"),
    ),
    Protection(
        "busy",
        "src/api/exclusive.h",
        "if (!is_entered.test_and_set(",
        "if (OUT || !is_entered.test_and_set(",
        both("api Threads.InOneContext*"),
    ),
    # Lifetimes
    Protection(
        "a release that fails does not throw",
        "src/backends/cuda/driver/resources.h",
        "release_(handle_);",
        'OUT ? check(release_(handle_), "release") : void(release_(handle_));',
        ["fake cuda_runtime Lifetimes.EachCallMayFail"],
    ),
    Protection(
        "the wait for runs in flight",
        "src/runtime/executor.cpp",
        "Executor::~Executor() {",
        "Executor::~Executor() {\n  if (OUT) return;",
        ["fake cuda_runtime Lifetimes.NoOrderOfDestruction*"],
    ),
    Protection(
        "the release of what a handle holds",
        "src/engine/gate.h",
        "delete state;",
        "delete (OUT ? nullptr : state);",
        both("api Threads.CreateAndDestroy*"),
    ),
    # Exit
    Protection(
        "the gate",
        "src/engine/gate.cpp",
        "void close_for_exit() {",
        "void close_for_exit() {\n  if (OUT) return;",
        both(*exits("/global", "/atexit", "/running", "/building", "Library*", "Window")),
    ),
    Protection(
        "no release past the gate",
        "src/engine/gate.h",
        "if (pass) ",
        "if (pass || OUT) ",
        [f"fake {test}" for test in exits("/global", "/atexit", "Library*", "Window")],
    ),
    Protection(
        "the wait for calls in flight",
        "src/engine/gate.cpp",
        "while (threads_inside > own",
        "while (!OUT && threads_inside > own",
        both(*exits("/late_library")),
    ),
    # Tactics
    Protection(
        "a new worker after a crash",
        "src/tune/supervisor.cpp",
        "if (is_trying && ",
        "if (!OUT && is_trying && ",
        both("compile *BadTactic.*/segfault", "compile *BadTactic.*/hang"),
    ),
    Protection(
        "guard bytes",
        "src/tune/worker/autotune.cpp",
        "if (!runner.has_intact_guards())",
        "if (!OUT && !runner.has_intact_guards())",
        both("compile *BadTactic.*/overrun"),
    ),
    Protection(
        "the check of the device after an error",
        "src/tune/worker/autotune.cpp",
        "if (!device_still_works())",
        "if (!OUT && !device_still_works())",
        both("compile *BadTactic.*/poison"),
    ),
    Protection(
        "the check of results",
        "src/tune/worker/autotune.cpp",
        "checker_.find_fault(first))",
        "checker_.find_fault(first); fault && !OUT)",
        both("compile *BadTactic.*/lie"),
    ),
    Protection(
        "failures in the cache",
        "src/tune/tuner.cpp",
        "cache_.add_failure(",
        "if (!OUT) cache_.add_failure(",
        ["cpu compile Supervising.ATacticThatCrashedTwice*"],
    ),
    Protection(
        "a worker dies with its parent",
        "src/tune/worker/serve.cpp",
        "prctl(PR_SET_PDEATHSIG",
        "if (!OUT) prctl(PR_SET_PDEATHSIG",
        ["cpu compile Supervising.NoWorkerOutlives*"],
    ),
    Protection(
        "no SIGPIPE",
        "src/tune/protocol.cpp",
        "MSG_NOSIGNAL",
        "(OUT ? 0 : MSG_NOSIGNAL)",
        ["cpu compile Supervising.WritingToADeadWorker*"],
    ),
]
