/* Finds spark-submit and the product's job. */
#include "runtime/flows/spark/find.h"

#include "base/error.h"
#include "runtime/flows/spark/places.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char job_name[] = "relive_spark.py";

bool rl_spark_join(char path[PATH_MAX], const char *folder, const char *name)
{
    int size = snprintf(path, PATH_MAX, "%s/%s", folder, name);
    return size > 0 && size < PATH_MAX;
}

/* Only the folder is resolved: a program may go by the name that it was called by. */
static bool holds(const char *folder, const char *name, int mode, char path[PATH_MAX])
{
    char absolute[PATH_MAX];
    struct stat facts;
    return realpath(folder, absolute) && rl_spark_join(path, absolute, name) &&
           stat(path, &facts) == 0 && S_ISREG(facts.st_mode) && access(path, mode) == 0;
}

relive_status rl_spark_find_submit(char path[PATH_MAX], relive_error *error)
{
    for (const char *rest = secure_getenv("PATH"); rest && *rest; rest += *rest == ':') {
        char folder[PATH_MAX];
        size_t size = strcspn(rest, ":");
        if (size < sizeof folder) {
            memcpy(folder, rest, size);
            folder[size] = '\0';
            if (holds(folder, "spark-submit", X_OK, path))
                return RELIVE_OK;
        }
        rest += size;
    }
    const char *home = secure_getenv("SPARK_HOME");
    if (!home || !*home)
        return rl_fail(error, RELIVE_NOT_FOUND,
                       "spark-submit is not on PATH; install Apache Spark, or set SPARK_HOME");
    if (!holds(home, "bin/spark-submit", X_OK, path))
        return rl_fail(error, RELIVE_NOT_FOUND,
                       "spark-submit is not on PATH, and SPARK_HOME " QUOTED
                       " has no bin/spark-submit; set it to the folder of Apache Spark",
                       home);
    return RELIVE_OK;
}

static bool is_near_library(char path[PATH_MAX])
{
    static const char *const places[] = {SPARK_JOB_FROM_LIBRARY, "runtime/flows/spark"};
    char library[PATH_MAX], folder[PATH_MAX];
    Dl_info loaded;
    if (!dladdr(job_name, &loaded) || !realpath(loaded.dli_fname, library))
        return false;
    *strrchr(library, '/') = '\0';
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (rl_spark_join(folder, library, places[i]) && holds(folder, job_name, R_OK, path))
            return true;
    return false;
}

relive_status rl_spark_find_job(char path[PATH_MAX], relive_error *error)
{
    /* A program that has the static library in it may stand anywhere. */
    if (is_near_library(path) || holds(SPARK_JOB_INSTALLED, job_name, R_OK, path))
        return RELIVE_OK;
    return rl_fail(error, RELIVE_NOT_FOUND,
                   "the Spark job %s is not in " QUOTED "; install Relive again", job_name,
                   SPARK_JOB_INSTALLED);
}
