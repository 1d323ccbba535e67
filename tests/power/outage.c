/* Where the power is cut, with which fates, and when it is cut again during recovery.
 *
 * The points are just before each sync ends, and after each step. Nothing is missed between them:
 * there the disk has fewer loose changes than at the next point, and no more has been promised. */
#include "outage.h"

#include "check.h"
#include "image.h"
#include "journal/lmdb/folder.h"
#include "steps.h"

#include <stdio.h>

#define IMAGE_FOLDER "image"

enum {
    RECOVERY_ODDS = 40,       /* one image in so many is recovered under the recorder */
    RECOVERY_POINTS = 6,      /* of a recovery, the first so many are cut... */
    LATE_RECOVERY_STRIDE = 6, /* ...and one in so many of the rest */
};

struct playback {
    const struct run_of_work *run;
    uint64_t seed;
    struct phrase origin; /* of a recovery, the image that it began with; else empty */
    struct disk disk;
    struct promises promises;
    size_t points;
    uint64_t ring_inode, ring_offset; /* of the last commit */
    bool is_lmdb_syncing;
};

static void play(struct playback *playback, const char *record);

static void compare_with_files(const char *record, const char *root)
{
    struct buffer calls = read_file(record);
    struct disk disk = disk_new();
    for (const struct call *call = NULL; (call = record_next(&calls, call));)
        disk_apply(&disk, call);
    const char *difference = image_difference(&disk, root);
    require(!difference, "the recorder has missed a change to \"%s\"", difference);
    disk_free(&disk);
    rl_buffer_free(&calls);
}

/* A torn archive is refused by name, and a copy that has appeared is never made again. Later rounds
 * cannot go to an unacknowledged copy that the power took. */
static bool can_run_again(const struct step_of_work *step)
{
    bool is_there = exists(phrase(LIVE_FOLDER "/%s", place_name(step->place)).text);
    if (step->action == DO_SEND)
        return is_there || !step->from;
    return !step->has_archive && !(step->place != step->source && is_there);
}

/* Runs the step that was cut short again, and cuts the power on that too. */
static void recover(const struct playback *first, const struct fate *fate, uint64_t seed)
{
    const struct promises *promises = &first->promises;
    struct phrase record = phrase(RECORDS_FOLDER "/recovery-%" PRIu64, seed);
    struct playback second = {first->run, seed,      first->run->findings->doing,
                              disk_new(), *promises, .points = 0};
    if (!exists(record.text)) {
        image_build(&first->disk, fate, seed, LIVE_FOLDER);
        if (!can_run_again(promises->step))
            return;
        record_begin("record", LIVE_FOLDER);
        step_run(promises->workload, (size_t)(promises->step - promises->workload->steps),
                 promises->model, LIVE_FOLDER, "record", false);
        compare_with_files("record", LIVE_FOLDER);
        require(rename("record", record.text) == 0, "cannot keep the record");
    }
    play(&second, record.text);
    remove_tree(record.text);
}

static void cut_power(struct playback *playback, size_t fate_number, const char *moment)
{
    struct findings *findings = playback->run->findings;
    const struct fate *fate = &fates[fate_number];
    const struct promises *promises = &playback->promises;
    uint64_t seed = derive(derive(playback->seed, playback->points), fate_number);
    bool is_second = playback->origin.text[0];
    findings->doing =
        phrase("%s%sstep %td, point %zu, %s: %s", playback->origin.text,
               is_second ? "; then again in " : "", promises->step - promises->workload->steps,
               playback->points, moment, fate->name);
    if (playback->run->is_verbose)
        printf("# %s\n", findings->doing.text);
    image_build(&playback->disk, fate, seed, IMAGE_FOLDER);
    findings->sights |= check_image(promises, IMAGE_FOLDER);
    findings->images++;
    findings->second_images += is_second;
    if (!is_second && seed % RECOVERY_ODDS == 0)
        recover(playback, fate, seed);
}

static size_t count_fates(const struct playback *playback, uint64_t choice)
{
    const struct run_of_work *run = playback->run;
    if (playback->origin.text[0])
        return playback->points <= RECOVERY_POINTS || choice % LATE_RECOVERY_STRIDE == 0;
    /* A swap is over in a point or two, so none is left to chance. */
    if (disk_has_loose_rename(&playback->disk))
        return FATE_COUNT;
    if (run->is_long)
        return run->workload->long_fates;
    return choice % run->workload->short_stride == 0;
}

static void visit_point(struct playback *playback, const char *moment)
{
    uint64_t choice = derive(playback->seed, ~++playback->points);
    size_t count = count_fates(playback, choice / FATE_COUNT);
    /* Chance seldom loses a folder's removal and keeps all that came with it. */
    bool revives = !playback->origin.text[0] && disk_has_loose_folder_removal(&playback->disk);
    playback->run->findings->points += count > 0 || revives;
    if (revives)
        cut_power(playback, FATE_FOLDERS_RETURN, moment);
    for (size_t i = 0; i < count; i++)
        cut_power(playback, (choice + i) % FATE_COUNT, moment);
}

static unsigned look_at(struct playback *playback, const struct call *call)
{
    const struct node_of_disk *node = disk_find(&playback->disk, call->inode);
    if (call->kind == CALL_STEP_END) {
        playback->ring_inode = 0;
        playback->is_lmdb_syncing = false;
        return call->number == ENDED_BY_KILL ? SIGHT(KILL) : 0;
    }
    if (node && strcmp(node->first_name, DATA_FILE) == 0)
        playback->is_lmdb_syncing = call->kind == CALL_SYNC;
    if (!node || strcmp(node->first_name, RING_FILE) != 0 || call->kind != CALL_WRITE ||
        !node->durable.size)
        return 0;
    bool wraps = playback->ring_inode == call->inode && call->number < playback->ring_offset;
    playback->ring_inode = call->inode;
    playback->ring_offset = call->number;
    return (wraps ? SIGHT(RING_WRAP) : 0) |
           (playback->is_lmdb_syncing ? SIGHT(COMMIT_DURING_MOVE) : 0);
}

static void play(struct playback *playback, const char *record)
{
    struct buffer calls = read_file(record);
    bool has_begun = false;
    for (const struct call *call = NULL; (call = record_next(&calls, call));) {
        has_begun |= call->kind == CALL_STEP;
        if (has_begun && disk_gains_by(&playback->disk, call))
            visit_point(
                playback,
                phrase("syncing \"%s\"", disk_find(&playback->disk, call->inode)->first_name).text);
        playback->run->findings->sights |= look_at(playback, call);
        disk_apply(&playback->disk, call);
        promises_follow(&playback->promises, call);
        if (call->kind == CALL_STEP_END)
            visit_point(playback, "at its end");
    }
    disk_free(&playback->disk);
    rl_buffer_free(&calls);
}

static void record_workload(const struct run_of_work *run, const struct model_of_turns *model,
                            const char *record)
{
    make_folder(LIVE_FOLDER);
    for (enum store_role place = STORE; place < PLACES; place++)
        if (run->workload->has_empty_folder[place])
            make_folder(phrase(LIVE_FOLDER "/%s", place_name(place)).text);
    record_begin("record", LIVE_FOLDER);
    for (size_t i = 0; run->workload->steps[i].action; i++) {
        run->findings->doing = phrase("recording step %zu", i);
        step_run(run->workload, i, model, LIVE_FOLDER, "record", true);
    }
    compare_with_files("record", LIVE_FOLDER);
    require(rename("record", record) == 0, "cannot keep the record");
}

void outage_run(const struct run_of_work *run)
{
    static struct model_of_turns model;
    const char *record = RECORDS_FOLDER "/workload";
    model_init(&model, run->seed, run->workload->event_bytes);
    if (!exists(record))
        record_workload(run, &model, record);
    struct playback playback = {.run = run,
                                .seed = run->seed,
                                .disk = disk_new(),
                                .promises = {.workload = run->workload, .model = &model}};
    play(&playback, record);
}
