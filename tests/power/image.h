/* An image: the files as they could be found after a power loss. */
#ifndef RELIVE_TESTS_POWER_IMAGE_H
#define RELIVE_TESTS_POWER_IMAGE_H

#include "disk.h"

/* What becomes of the changes that are not durable. Odds are in 100. */
struct fate {
    const char *name;
    unsigned name_lost;
    unsigned size_lost;
    unsigned write_lost; /* with all its sectors */
    unsigned sector_lost;
    unsigned sector_garbled;
    bool spoils_one; /* one sector of each write is garbled */
    bool revives_folders;
};

enum {
    FATE_COUNT = 8, /* of those that are tried by turns */
    FATE_FOLDERS_RETURN = FATE_COUNT,
};

extern const struct fate fates[FATE_COUNT + 1];

/* Replaces the folder at `path`. */
void image_build(const struct disk *disk, const struct fate *fate, uint64_t seed, const char *path);
/* NULL if the disk, with every change kept, equals the real files; else the first that differs. */
const char *image_difference(const struct disk *disk, const char *path);

#endif
