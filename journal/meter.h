/* What a journal has written since it was opened. Any thread may read it. */
#ifndef RELIVE_JOURNAL_METER_H
#define RELIVE_JOURNAL_METER_H

#include "base/histogram.h"

struct writer;

struct store_meter {
    struct histogram batch_turns; /* one value for each commit that succeeded */
    struct histogram sync_ns;
    _Atomic uint64_t committed_bytes;
    _Atomic uint64_t failed_commits;
    _Atomic uint64_t snapshots;
    _Atomic uint64_t snapshot_bytes;
};

struct store_meter *rl_writer_meter(struct writer *writer);

#endif
