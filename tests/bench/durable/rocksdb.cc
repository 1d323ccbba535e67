/* RocksDB as a peer, tuned: it only stores the events, in one synced write a batch. It is C++
 * because the C API has no insert hints.
 *
 * Two keys an event, with numbers in big-endian order:
 *   'e' position        ->  seq, the actor's size in one byte, the actor, the event
 *   'h' actor '\0' seq  ->  position */
#include "candidate.h"

#include <algorithm>
#include <cstring>
#include <endian.h>
#include <memory>
#include <rocksdb/db.h>
#include <rocksdb/memtablerep.h>
#include <rocksdb/slice_transform.h>
#include <rocksdb/write_batch.h>
#include <string>

using rocksdb::Slice;

struct candidate {
    const struct settings *settings;
    rocksdb::Options options;
    std::unique_ptr<rocksdb::DB> database;
    rocksdb::WriteBatch batch;
    std::string event_key, history_key, value; /* kept, so that a write allocates nothing */
};

namespace
{

constexpr size_t NUMBER_BYTES = 8;
constexpr uint64_t FEW_ACTORS = 1000;

/* Groups an actor's history keys, and the event keys by all but their last bytes. */
class Groups : public rocksdb::SliceTransform
{
    size_t position_bytes_dropped;

  public:
    explicit Groups(size_t dropped) : position_bytes_dropped(dropped)
    {
    }
    const char *Name() const override
    {
        return "Groups";
    }
    Slice Transform(const Slice &key) const override
    {
        return {key.data(), key.size() - (key[0] == 'e' ? position_bytes_dropped : NUMBER_BYTES)};
    }
    bool InDomain(const Slice &key) const override
    {
        return key.size() > NUMBER_BYTES;
    }
};

rocksdb::Options tuned(uint64_t actors)
{
    rocksdb::Options options;
    options.create_if_missing = true;
    options.write_buffer_size = size_t{64} << 20;
    options.max_write_buffer_number = 6;
    options.compaction_style = rocksdb::kCompactionStyleUniversal;
    options.compression = rocksdb::kNoCompression;
    options.allow_concurrent_memtable_write = false;
    /* Under any other recovery mode RocksDB silently turns recycling off. */
    options.recycle_log_file_num = 8;
    options.wal_recovery_mode = rocksdb::WALRecoveryMode::kSkipAnyCorruptedRecords;
    options.avoid_flush_during_recovery = true;
    if (actors <= FEW_ACTORS) {
        options.memtable_insert_with_hint_prefix_extractor = std::make_shared<Groups>(NUMBER_BYTES);
    } else {
        /* A bucket's skip list is shallow, so the event keys go 256 to a bucket. */
        options.prefix_extractor = std::make_shared<Groups>(1);
        options.memtable_factory.reset(rocksdb::NewHashSkipListRepFactory());
    }
    return options;
}

void require_ok(const rocksdb::Status &status)
{
    if (!status.ok())
        die("%s", status.ToString().c_str());
}

void open_database(candidate *candidate)
{
    rocksdb::DB *database = nullptr;
    require_ok(rocksdb::DB::Open(candidate->options, candidate->settings->store, &database));
    candidate->database.reset(database);
}

std::string &append_number(std::string &text, uint64_t number)
{
    number = htobe64(number);
    return text.append(reinterpret_cast<const char *>(&number), sizeof number);
}

void put_next(candidate *candidate, work *work)
{
    item item;
    uint8_t data[PACKED_EVENT_BYTES];
    work_next(work, &item);
    size_t size = ledger__posted__pack(&item.event, data);

    std::string &value = candidate->value;
    value.clear();
    append_number(value, item.seq).push_back(static_cast<char>(item.actor_size));
    value.append(item.actor, item.actor_size).append(reinterpret_cast<const char *>(data), size);
    append_number(candidate->event_key.assign("e"), item.position);
    append_number(candidate->history_key.assign("h").append(item.actor, item.actor_size + 1),
                  item.seq);
    require_ok(candidate->batch.Put(candidate->event_key, value));
    require_ok(candidate->batch.Put(candidate->history_key,
                                    Slice(candidate->event_key.data() + 1, NUMBER_BYTES)));
}

void digest_value(digest *digest, Slice value)
{
    uint64_t seq;
    memcpy(&seq, value.data(), sizeof seq);
    size_t actor_size = static_cast<uint8_t>(value[NUMBER_BYTES]);
    value.remove_prefix(NUMBER_BYTES + 1);
    digest_add(digest, value.data(), actor_size, be64toh(seq), value.data() + actor_size,
               value.size() - actor_size);
}

std::unique_ptr<rocksdb::Iterator> seek(candidate *candidate, const Slice &key)
{
    rocksdb::ReadOptions options;
    options.total_order_seek = true;
    std::unique_ptr<rocksdb::Iterator> iterator(candidate->database->NewIterator(options));
    iterator->Seek(key);
    return iterator;
}

bool is_under(const rocksdb::Iterator &iterator, const Slice &prefix)
{
    require_ok(iterator.status());
    return iterator.Valid() && iterator.key().starts_with(prefix);
}

void read_events(candidate *candidate, const char *actor, digest *all, digest *history)
{
    auto events = seek(candidate, "e");
    for (; is_under(*events, "e"); events->Next())
        digest_value(all, events->value());

    std::string prefix = std::string("h") + actor + '\0';
    for (auto keys = seek(candidate, prefix); is_under(*keys, prefix); keys->Next()) {
        std::string key = "e" + keys->value().ToString();
        /* A seek costs as much as dozens of steps, and a busy actor's events lie side by side. */
        if (events->Valid())
            events->Next();
        if (!is_under(*events, key))
            events->Seek(key);
        if (is_under(*events, key))
            digest_value(history, events->value());
    }
}

} // namespace

candidate *candidate_open(const settings *settings)
{
    auto *made = new candidate();
    made->settings = settings;
    made->options = tuned(settings->actors);
    open_database(made);
    return made;
}

void candidate_store(candidate *candidate, work *work, uint64_t count, uint64_t in_flight)
{
    rocksdb::WriteOptions synced;
    synced.sync = true;
    while (count > 0) {
        uint64_t batch = std::min(count, in_flight);
        count -= batch;
        candidate->batch.Clear();
        for (uint64_t i = 0; i < batch; i++)
            put_next(candidate, work);
        require_ok(candidate->database->Write(synced, &candidate->batch));
    }
}

void candidate_drain(candidate *)
{
}

bool candidate_read_back(candidate *candidate, const char *actor, digest *all, digest *history)
{
    require_ok(candidate->database->Close());
    candidate->database.reset();
    open_database(candidate);
    read_events(candidate, actor, all, history);
    delete candidate;
    return true;
}
