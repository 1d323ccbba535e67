/* What the candidates' programs in C and C++ share. */
#ifndef BENCH_PROGRAM_H
#define BENCH_PROGRAM_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Says why there is no figure, and exits 1. */
void die(const char *format, ...) __attribute__((noreturn, format(printf, 1, 2)));
/* Zeroed memory. Like parse_count, it dies if it cannot do its work. */
void *allocate(size_t count, size_t size);
/* A number above 0. */
uint64_t parse_count(const char *text);
double now_seconds(void);

#ifdef __cplusplus
}
#endif
#endif
