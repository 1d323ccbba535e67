/* A projection of every account's events into one actor, which notes each that it sees. */
#ifndef CLUSTER_AUDITOR_H
#define CLUSTER_AUDITOR_H

#include <relive/relive.h>

extern const relive_kind auditor_kind;
extern const relive_projection audit_projection;

#endif
