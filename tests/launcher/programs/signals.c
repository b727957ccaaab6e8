/* With an argument, prints which signals it inherited as blocked or ignored. Without one, prints its pid and the number
 * of each signal that it gets, until SIGTERM makes it exit with 5. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
    sigset_t set;
    if (argc > 1) {
        sigprocmask(SIG_BLOCK, NULL, &set);
        for (int number = 1; number < 32; number++) {
            if (sigismember(&set, number)) printf("blocked %d\n", number);
            if (signal(number, SIG_DFL) == SIG_IGN) printf("ignored %d\n", number);
        }
        return 0;
    }
    sigfillset(&set);
    sigprocmask(SIG_BLOCK, &set, NULL);
    setlinebuf(stdout);
    printf("%d ready\n", getpid());
    for (int number; !sigwait(&set, &number) && number != SIGTERM;) printf("got %d\n", number);
    return 5;
}
