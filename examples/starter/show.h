/* A durable actor: a show that sells its seats, and never one too many. */
#ifndef SHOW_H
#define SHOW_H

#include "show.pb-c.h"

#include <relive/relive.h>

/* Each name such as "show/hamlet" is one actor of this kind. */
extern const relive_kind show_kind;

#endif
