/* Runs each test in a process of its own, as Criterion does. A race makes that process fail.
 * Arguments name suites to leave out. */
#include "tests/support/runner/criterion/criterion.h"

#include <sys/wait.h>
#include <unistd.h>

static TestEntry *entries;

void runner_add(TestEntry *entry) {
    entry->next = entries;
    entries = entry;
}

static bool passes(const TestEntry *test) {
    const TestEntry *fixture = test;
    for (const TestEntry *entry = entries; entry; entry = entry->next)
        if (!entry->name && strcmp(entry->suite, test->suite) == 0)
            fixture = entry;
    pid_t child = fork();
    if (child == 0) {
        alarm(fixture->timeout);
        if (fixture->init)
            fixture->init();
        test->body();
        if (fixture->fini)
            fixture->fini();
        exit(0);
    }
    int status = 0;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static bool is_left_out(const TestEntry *test, int count, char **arguments) {
    for (int i = 1; i < count; i++)
        if (strcmp(test->suite, arguments[i]) == 0)
            return true;
    return false;
}

int main(int count, char **arguments) {
    int passed = 0;
    int failed = 0;
    for (const TestEntry *test = entries; test; test = test->next) {
        if (!test->name || is_left_out(test, count, arguments))
            continue;
        if (passes(test)) {
            passed++;
        } else {
            fprintf(stderr, "\nFAILED %s::%s\n", test->suite, test->name);
            failed++;
        }
    }
    printf("%d passed, %d failed\n", passed, failed);
    return failed > 0 || passed == 0;
}
