/* Times in microseconds, moved by ages in milliseconds. An age that does not fit means never. */
#ifndef RELIVE_BASE_AGE_H
#define RELIVE_BASE_AGE_H

#include <stdint.h>

static inline int64_t rl_time_less_ms(int64_t time, uint64_t age_ms)
{
    int64_t age, earlier;
    return __builtin_mul_overflow(age_ms, 1000, &age) || __builtin_sub_overflow(time, age, &earlier)
               ? INT64_MIN
               : earlier;
}

static inline int64_t rl_time_plus_ms(int64_t time, uint64_t age_ms)
{
    int64_t age, later;
    return __builtin_mul_overflow(age_ms, 1000, &age) || __builtin_add_overflow(time, age, &later)
               ? INT64_MAX
               : later;
}

#endif
