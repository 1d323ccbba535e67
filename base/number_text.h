/* Numbers to and from JSON's notation: exactly, and whatever the host's locale is. */
#ifndef RELIVE_BASE_NUMBER_TEXT_H
#define RELIVE_BASE_NUMBER_TEXT_H

#include "base/buffer.h"

/* A number's text in parts, which it borrows. */
struct decimal {
    bool negative;
    struct slice whole;
    struct slice fraction;
    int64_t exponent; /* as written; a huge one is cut to where it still overflows every type */
};

/* False unless all of the text is one JSON number. */
bool rl_decimal_parse(struct slice text, struct decimal *decimal);

enum integer_fit {
    INTEGER_FITS,
    INTEGER_HAS_FRACTION,
    INTEGER_TOO_LARGE
};

/* Its value without the sign. */
enum integer_fit rl_decimal_to_integer(const struct decimal *decimal, uint64_t *magnitude);

enum float_width {
    WIDTH_FLOAT,
    WIDTH_DOUBLE
};

/* The nearest value of that width; an infinity if it is too large. */
double rl_decimal_to_float(const struct decimal *decimal, enum float_width width);
/* A finite value, in the fewest digits that read back as the same value of that width. */
void rl_float_write(struct buffer *to, double value, enum float_width width);

#endif
