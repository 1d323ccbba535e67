/* Makes the Nth call of one sort fail, in the library and its dependencies, and counts what they
 * hold. Safe from any thread. */
#ifndef RELIVE_TESTS_FAULTS_INJECT_H
#define RELIVE_TESTS_FAULTS_INJECT_H

#include <stdbool.h>

enum fault_sort {
    FAULT_MEMORY,
    FAULT_IO,
    FAULT_THREAD,
    FAULT_SORTS
};

struct fault {
    enum fault_sort sort;
    long at;       /* from 1; 0 only counts */
    bool persists; /* every later call of the sort fails too */
    bool is_shown; /* print the stack of the first call that fails */
};

void inject_arm(struct fault fault);
/* Returns how many calls of the sort were made since it was armed. */
long inject_disarm(void);
/* While it is set, this thread's calls neither count nor fail. */
extern _Thread_local bool inject_spares_me;

/* The function that failed first since it was armed, or NULL. */
const char *inject_victim(void);

struct holdings {
    long blocks, mappings, threads, descriptors;
};

struct holdings inject_holdings(void);

#endif
