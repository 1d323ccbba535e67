/* The record against letters that have failed, in LIST_ATTEMPTS. Its key is that of the letter's
 * entry, in this list.
 *
 *     value := u8 the entry's list, varint position, varint index, varint count, the cause and a
 *              NUL, or nothing for a mark */
#include "runtime/mail/post_state.h"

#include "base/error.h"

struct note {
    struct submission submission;
    struct post *post;
    bool is_mark;
    unsigned shard;
};

static struct agenda_key key_of(struct agenda_key entry)
{
    entry.list = LIST_ATTEMPTS;
    return entry;
}

static bool parse(const struct agenda_entry *entry, struct attempts *attempts)
{
    struct reader reader = rl_reader(entry->value);
    attempts->key = entry->key;
    attempts->key.list = rl_read_u8(&reader);
    attempts->place.position = rl_read_varint(&reader);
    attempts->place.index = (uint32_t)rl_read_varint(&reader);
    attempts->count = (uint32_t)rl_read_varint(&reader);
    attempts->why = reader.left ? (const char *)reader.at : NULL;
    return !reader.failed && (!reader.left || reader.at[reader.left - 1] == 0);
}

static relive_status add_to_draft(struct draft *draft, const struct attempts *attempts)
{
    struct agenda_put put = {.key = key_of(attempts->key)};
    if (!attempts->count)
        return rl_draft_remove(draft, &put.key, NULL);
    struct slice why = rl_slice(attempts->why, attempts->why ? strlen(attempts->why) + 1 : 0);
    put.size = 1 + rl_varint_size(attempts->place.position) +
               rl_varint_size(attempts->place.index) + rl_varint_size(attempts->count) + why.size;
    uint8_t *to;
    relive_status status = rl_draft_put(draft, &put, &to, NULL, NULL);
    if (status != RELIVE_OK)
        return status;
    *to++ = attempts->key.list;
    to = rl_put_varint(rl_put_varint(to, attempts->place.position), attempts->place.index);
    rl_put_slice(rl_put_varint(to, attempts->count), why);
    return RELIVE_OK;
}

static void end_note(struct post *post, unsigned shard, bool is_mark, relive_status status)
{
    pthread_mutex_lock(&post->lock);
    if (is_mark)
        post->mark_status = status;
    post->under_way[shard]--;
    if (--post->notes == 0 && post->task)
        rl_task_wake(post->task);
    pthread_mutex_unlock(&post->lock);
}

static void complete_notes(struct submission *first, const char *cause)
{
    (void)cause;
    for (struct submission *next; first; first = next) {
        next = first->next;
        struct note *note = CONTAINER_OF(first, struct note, submission);
        struct note ended = *note;
        rl_release(ended.post->durables->system->host.allocator, note);
        end_note(ended.post, ended.shard, ended.is_mark, ended.submission.status);
    }
}

void rl_attempts_note(struct post *post, const struct attempts *attempts, bool is_mark)
{
    const struct durables *durables = post->durables;
    const struct allocator *allocator = durables->system->host.allocator;
    unsigned shard = rl_shard_of_owner(attempts->key.owner);
    pthread_mutex_lock(&post->lock);
    post->notes++;
    post->under_way[shard]++;
    post->has_attempts = true;
    pthread_mutex_unlock(&post->lock);

    struct draft draft = rl_draft(allocator);
    draft.flags = RECORD_SYSTEM;
    struct note *note =
        add_to_draft(&draft, attempts) == RELIVE_OK ? rl_allocate(allocator, sizeof *note) : NULL;
    if (note) {
        *note = (struct note){{.complete = complete_notes}, post, is_mark, shard};
        const struct turn_request request = {.draft = &draft,
                                             .failures = rl_writer_failures(durables->writer),
                                             .shards = rl_shard_bit(shard),
                                             .mark = attempts->mark};
        rl_writer_submit(durables->writer, &request, &note->submission);
    } else {
        end_note(post, shard, is_mark, RELIVE_NO_MEMORY);
    }
    rl_draft_free(&draft);
}

relive_status rl_attempts_forget(struct draft *draft, const struct delivery *delivery,
                                 relive_error *error)
{
    struct agenda_key key = key_of(delivery->key);
    return delivery->attempts || delivery->is_marked ? rl_draft_remove(draft, &key, error)
                                                     : RELIVE_OK;
}

void rl_delivery_blame(struct delivery *delivery, const char *why)
{
    const struct allocator *allocator = delivery->post->durables->system->host.allocator;
    size_t size = strlen(why) + 1;
    rl_release(allocator, delivery->why);
    /* Without memory it counts as a mark, and so it only runs alone the next time. */
    delivery->why = rl_allocate(allocator, size);
    if (delivery->why)
        memcpy(delivery->why, why, size);
}

static bool is_same_place(struct place a, struct place b)
{
    return a.position == b.position && a.index == b.index;
}

relive_status rl_attempts_look_up(struct post *post, struct delivery *delivery, relive_error *error)
{
    struct agenda_key key = key_of(delivery->key);
    relive_status status = rl_agenda_get(post->durables->journal, &key, &post->page, error);
    struct attempts attempts;
    if (status == RELIVE_OK && post->page.count && parse(&post->page.entries[0], &attempts) &&
        is_same_place(attempts.place, delivery->place)) {
        delivery->attempts = attempts.count;
        if (attempts.why)
            rl_delivery_blame(delivery, attempts.why);
    }
    return status;
}

struct survey {
    struct post *post;
    uint64_t mark;
};

/* A timer that has failed may be cancelled or replaced, by a turn that knows nothing of that. */
static relive_status survey_one(void *context, const struct agenda_entry *entry,
                                relive_error *error)
{
    const struct survey *survey = context;
    struct post *post = survey->post;
    pthread_mutex_lock(&post->lock);
    post->has_attempts = true;
    pthread_mutex_unlock(&post->lock);
    struct attempts attempts;
    if (!parse(entry, &attempts))
        return RELIVE_OK;
    relive_status status =
        rl_agenda_get(post->durables->journal, &attempts.key, &post->page, error);
    if (status == RELIVE_OK &&
        !(post->page.count && is_same_place(post->page.entries[0].place, attempts.place)))
        rl_attempts_note(post, &(struct attempts){.key = attempts.key, .mark = survey->mark},
                         false);
    return status;
}

void rl_attempts_survey(struct post *post, shard_set shards)
{
    struct survey survey = {post, rl_cluster_mark(post->cluster)};
    const struct agenda_scan scan = {
        .order = AGENDA_BY_KEY, .key.list = LIST_ATTEMPTS, .skipped_shards = ~shards};
    if (rl_agenda_walk(post->durables->journal, scan, survey_one, &survey, NULL) == RELIVE_OK)
        return;
    pthread_mutex_lock(&post->lock);
    post->has_attempts = true;
    pthread_mutex_unlock(&post->lock);
}
