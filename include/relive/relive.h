/* Relive: durable actors. This header brings in the whole API; only users include it. */
#ifndef RELIVE_H
#define RELIVE_H

#include <relive/actor.h>
#include <relive/api.h>
#include <relive/backup.h>
#include <relive/cluster.h>
#include <relive/edit.h>
#include <relive/effect.h>
#include <relive/erase.h>
#include <relive/flow.h>
#include <relive/journal.h>
#include <relive/kind.h>
#include <relive/limits.h>
#include <relive/log.h>
#include <relive/mail.h>
#include <relive/message.h>
#include <relive/metrics.h>
#include <relive/overload.h>
#include <relive/plugin.h>
#include <relive/projection.h>
#include <relive/recovery.h>
#include <relive/retention.h>
#include <relive/router.h>
#include <relive/salvage.h>
#include <relive/schedule.h>
#include <relive/send.h>
#include <relive/snapshot.h>
#include <relive/stage.h>
#include <relive/status.h>
#include <relive/supervision.h>
#include <relive/system.h>
#include <relive/testkit.h>
#include <relive/turn.h>
#include <relive/upcast.h>

#endif
