package main

// The first process of a container is immune to a SIGABRT that it has no handler for, and the
// Go runtime would then exit with 2 after all. The runtime passes its last signal on to a handler
// that was installed before it started, which only a C constructor can do.

/*
#include <signal.h>
#include <stddef.h>
#include <unistd.h>

static void dieOfSignal(int number) {
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, number);
  signal(number, SIG_DFL);
  sigprocmask(SIG_UNBLOCK, &blocked, NULL);
  raise(number);
  _exit(128 + number);
}

__attribute__((constructor)) static void handleAbort(void) {
  struct sigaction action = {.sa_handler = dieOfSignal, .sa_flags = SA_ONSTACK};
  sigaction(SIGABRT, &action, NULL);
}
*/
import "C"
