/* A snapshot's content: the bytes that a back end keeps without looking into them.
 *
 *     content := u64 checksum, u8 version, u8 codec, i64 latest_time, u32 size of the state, body
 *
 * The checksum covers all that follows it, and is seeded with the actor's name and the number, so
 * that content which turns up in another snapshot's place is damage. */
#ifndef RELIVE_SNAPSHOT_CONTENT_H
#define RELIVE_SNAPSHOT_CONTENT_H

#include "base/buffer.h"

#include <relive/status.h>

/* As a latest_time: the events were gone before anyone looked at their times. */
#define LATEST_TIME_UNKNOWN INT64_MAX

struct snapshot_content {
    int64_t latest_time; /* no event that the snapshot covers has a later time */
    struct slice state;  /* a payload's stored form */
};

/* Keeps zstd's working memory from one snapshot to the next. For one thread at a time. */
struct snapshot_encoder {
    struct allocator allocator;
    struct ZSTD_CCtx_s *compressor; /* made when it is first needed */
};

static inline struct snapshot_encoder rl_snapshot_encoder(const struct allocator *allocator)
{
    return (struct snapshot_encoder){.allocator = *allocator};
}

/* Leaves it usable. */
void rl_snapshot_encoder_free(struct snapshot_encoder *encoder);

/* Appends the content, or after a failure nothing. */
relive_status rl_snapshot_encode(struct snapshot_encoder *encoder, struct slice name, uint64_t seq,
                                 const struct snapshot_content *content, struct buffer *to,
                                 relive_error *error);

/* The state points into `bytes` or into `scratch`. The bytes are not trusted: RELIVE_DAMAGED if
 * they fail a check, and RELIVE_NEWER_FORMAT if a later version of Relive wrote them. */
relive_status rl_snapshot_decode(struct slice bytes, struct slice name, uint64_t seq,
                                 struct buffer *scratch, struct snapshot_content *content,
                                 relive_error *error);

#endif
