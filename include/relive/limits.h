/* Limits that no setting moves. Input past one is refused at once. Room: base. */
#ifndef RELIVE_LIMITS_H
#define RELIVE_LIMITS_H

#include <stddef.h>

/* Past these, RELIVE_INVALID. */
#define RELIVE_MAX_NAME_BYTES ((size_t)4096)        /* an actor's name, "kind/id", in UTF-8 */
#define RELIVE_MAX_TYPE_BYTES ((size_t)1024)        /* a payload's type name */
#define RELIVE_MAX_ID_BYTES ((size_t)4096)          /* a command id or a correlation */
#define RELIVE_MAX_PAYLOAD_BYTES ((size_t)64 << 20) /* one command, event or reply, encoded */
#define RELIVE_MAX_TURN_BYTES ((size_t)256 << 20)   /* all that one turn stores */
#define RELIVE_MAX_SNAPSHOT_BYTES ((size_t)1 << 30) /* one state, encoded, before compression */
#define RELIVE_MAX_NESTING 100                      /* levels of protobuf messages or JSON values */
#define RELIVE_MAX_JSON_VALUES 10000000             /* in one JSON text, at any depth */
#define RELIVE_MAX_ACTOR_DEPTH 100                  /* levels of children under a guardian */
#define RELIVE_MAX_BEHAVIOURS 100                   /* on one actor's stack */
#define RELIVE_MAX_DISTINCT_PROPS 65536             /* in the life of a system */
#define RELIVE_MAX_BATCH 4096                       /* messages for a bulk handler */
#define RELIVE_MAX_PERFORMERS 256                   /* of one stage */
#define RELIVE_MAX_COPIES 1024                      /* behind one router */
#define RELIVE_MAX_EFFECTS 65536                    /* attempts that the host has at once */
#define RELIVE_MAX_PROJECTIONS 256                  /* running in one system */
#define RELIVE_MAX_PROJECTED 65536             /* a projection's batch, or its pending messages */
#define RELIVE_MAX_TAGS 100                    /* on one event, and as many pairs */
#define RELIVE_MAX_TAG_BYTES ((size_t)1024)    /* a tag, or a pair's key */
#define RELIVE_MAX_VALUE_BYTES ((size_t)65536) /* a pair's value, or a cause */

/* Past these, RELIVE_OVERLOADED. */
#define RELIVE_MAX_PENDING 1000000    /* one actor's timers and asks; its deferred replies */
#define RELIVE_MAX_SUBSCRIBERS 16     /* to dead letters */
#define RELIVE_MAX_WAKING 65536       /* durable actors that wait to be woken, under max_awake */
#define RELIVE_MAX_WAKE_WAIT_MS 10000 /* such a wait, while no other actor can be put to sleep */

#endif
