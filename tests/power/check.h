/* Checking an image against the promises and the model. */
#ifndef RELIVE_TESTS_POWER_CHECK_H
#define RELIVE_TESTS_POWER_CHECK_H

#include "promises.h"

/* Reads each store in `root`, then takes it over and writes to it. Gives what it saw, as SIGHTs. */
unsigned check_image(const struct promises *promises, const char *root);

#endif
