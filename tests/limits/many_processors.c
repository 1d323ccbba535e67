/* Preloaded, it makes the machine seem to have 256 processors. */
#include <sched.h>

__attribute__((visibility("default"))) int sched_getaffinity(pid_t pid, size_t cpusetsize,
                                                             cpu_set_t *cpuset)
{
    (void)pid;
    CPU_ZERO_S(cpusetsize, cpuset);
    for (size_t cpu = 0; cpu < 256; cpu++)
        CPU_SET_S(cpu, cpusetsize, cpuset);
    return 0;
}
