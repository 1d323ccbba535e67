/* The state's bytes. */
#include "journal/lmdb/state.h"

#include "base/error.h"
#include "base/hash.h"
#include "journal/lmdb/generation.h"
#include "journal/lmdb/layout.h"

enum {
    KEY_BYTES = 6,
    STATE_NUMBERS = 27,
    STATE_BYTES = CHECKSUM_BYTES + STORE_ID_BYTES + STATE_NUMBERS * 8,
};

static const char *const keys[STATE_COPIES] = {"state1", "state2"};

static uint64_t stamp_of(struct slice value)
{
    return rl_hash(rl_slice(value.data + CHECKSUM_BYTES, value.size - CHECKSUM_BYTES), 0);
}

/* Every commit writes that page anyway. */
static int put_stamp(MDB_txn *transaction, uint64_t stamp)
{
    uint8_t bytes[sizeof stamp];
    rl_put_u64(bytes, stamp);
    MDB_val key = rl_value_of(rl_slice_of(STAMP_KEY));
    MDB_val value = rl_value_of(rl_slice(bytes, sizeof bytes));
    return mdb_put(transaction, TABLE_OF_TABLES, &key, &value, 0);
}

int rl_state_put(const struct database *database, MDB_txn *transaction, const struct state *state)
{
    const struct chain *chain = &state->chain;
    const struct pass *pass = &state->pass;
    const uint64_t numbers[STATE_NUMBERS] = {chain->epoch,
                                             chain->position,
                                             chain->checksum,
                                             (uint64_t)chain->recorded,
                                             state->sealed_to,
                                             state->ring_bytes,
                                             state->ring_offset,
                                             state->snapshots,
                                             state->next_run,
                                             state->hash_bits,
                                             state->clean,
                                             state->used_bytes,
                                             state->max_bytes,
                                             state->data_cap,
                                             state->health,
                                             pass->at,
                                             pass->end,
                                             pass->waste,
                                             pass->deletions,
                                             pass->residue,
                                             pass->used_bytes,
                                             pass->stretches,
                                             pass->has_spared,
                                             pass->events,
                                             state->forgotten.from,
                                             state->forgotten.before,
                                             mdb_txn_id(transaction)};
    uint8_t value[STATE_BYTES];
    uint8_t *at = rl_put_slice(value + CHECKSUM_BYTES, rl_slice(chain->store_id, STORE_ID_BYTES));
    for (size_t i = 0; i < STATE_NUMBERS; i++)
        rl_put_u64(at + 8 * i, numbers[i]);
    int code = 0;
    for (size_t copy = 0; copy < STATE_COPIES && code == 0; copy++) {
        struct slice key = rl_slice(keys[copy], KEY_BYTES);
        rl_item_seal(key, value, sizeof value);
        code = rl_database_put(database, transaction, TABLE_META, key,
                               rl_slice(value, sizeof value), 0);
    }
    return code == 0 ? put_stamp(transaction, stamp_of(rl_slice(value, sizeof value))) : code;
}

static void parse_pass(struct reader *reader, struct pass *pass)
{
    pass->at = rl_read_u64(reader);
    pass->end = rl_read_u64(reader);
    pass->waste = rl_read_u64(reader);
    pass->deletions = rl_read_u64(reader);
    pass->residue = rl_read_u64(reader);
    pass->used_bytes = rl_read_u64(reader);
    pass->stretches = rl_read_u64(reader);
    pass->has_spared = rl_read_u64(reader) != 0;
    pass->events = rl_read_u64(reader);
}

static bool parse(struct reader *reader, struct state *state)
{
    rl_put_slice(state->chain.store_id, rl_read_bytes(reader, STORE_ID_BYTES));
    state->chain.epoch = (uint32_t)rl_read_u64(reader);
    state->chain.position = rl_read_u64(reader);
    state->chain.checksum = rl_read_u64(reader);
    state->chain.recorded = (int64_t)rl_read_u64(reader);
    state->sealed_to = rl_read_u64(reader);
    state->ring_bytes = rl_read_u64(reader);
    state->ring_offset = rl_read_u64(reader);
    state->snapshots = rl_read_u64(reader);
    state->next_run = rl_read_u64(reader);
    state->hash_bits = (uint8_t)rl_read_u64(reader);
    state->clean = rl_read_u64(reader) != 0;
    state->used_bytes = rl_read_u64(reader);
    state->max_bytes = rl_read_u64(reader);
    state->data_cap = rl_read_u64(reader);
    state->health = (relive_health)rl_read_u64(reader);
    parse_pass(reader, &state->pass);
    state->forgotten.from = rl_read_u64(reader);
    state->forgotten.before = rl_read_u64(reader);
    state->transaction = rl_read_u64(reader);
    return !reader->failed && state->ring_bytes >= RING_MIN_BYTES &&
           state->ring_bytes <= RING_MAX_BYTES && state->ring_offset <= state->ring_bytes &&
           (state->ring_bytes | state->ring_offset) % PAGE_BYTES == 0 && state->hash_bits >= 1 &&
           state->hash_bits <= 64;
}

bool rl_state_parse(const struct item *item, struct state *state)
{
    *state = (struct state){0};
    if (item->key.size != KEY_BYTES)
        return false;
    struct reader reader = rl_item_open(item, STATE_BYTES);
    if (!parse(&reader, state))
        return false;
    state->stamp = stamp_of(item->value);
    return true;
}

relive_status rl_state_read_copy(struct view *view, uint8_t copy, struct state *state,
                                 relive_error *error)
{
    struct item item;
    relive_status status =
        rl_view_get(view, TABLE_META, rl_slice(keys[copy], KEY_BYTES), &item, error);
    if (status != RELIVE_OK)
        return status;
    if (!rl_state_parse(&item, state))
        return rl_fail(error, RELIVE_DAMAGED,
                       "the record in " DATA_FILE " of where the log ends is damaged; restore the "
                       "store from a backup");
    if (memcmp(state->chain.store_id, view->generation->store_id, STORE_ID_BYTES) != 0)
        return rl_fail(error, RELIVE_DAMAGED,
                       DATA_FILE " has another store id than the file CURRENT; restore the store "
                                 "from a backup");
    return RELIVE_OK;
}

relive_status rl_state_read(struct view *view, struct state *state, relive_error *error)
{
    relive_status status = rl_state_read_copy(view, 0, state, NULL);
    return status == RELIVE_OK ? status : rl_state_read_copy(view, 1, state, error);
}
