/* The host's side of the effect: asks the payment service, and says what came of it. */
#include "shop.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    RETRY_MS = 100,
    ANSWER_BYTES = 16,
};

/* Leaves the answer empty if none comes. */
static void call(const char *path, const relive_effect *effect, char answer[ANSWER_BYTES])
{
    const Orders__Charge *charge = relive_message_as(effect->request, &orders__charge__descriptor);
    int peer = charge ? socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0) : -1;
    if (peer < 0)
        return;
    char request[RELIVE_MAX_NAME_BYTES + 100];
    snprintf(request, sizeof request, "%s %" PRId64 " %s", effect->key, charge->cents,
             effect->actor);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    const struct timeval patience = {.tv_sec = 5};
    setsockopt(peer, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    setsockopt(peer, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    if (connect(peer, (struct sockaddr *)&address, sizeof address) == 0 &&
        send(peer, request, strlen(request), MSG_NOSIGNAL) > 0)
        recv(peer, answer, ANSWER_BYTES - 1, 0);
    close(peer);
}

void gateway_perform(void *host, relive_system *system, const relive_effect *effect)
{
    char answer[ANSWER_BYTES] = "";
    call(host, effect, answer);

    relive_error error;
    relive_status status;
    if (strcmp(answer, "paid") == 0)
        status = relive_effect_complete(system, effect->key, NULL, &error);
    else if (strcmp(answer, "declined") == 0)
        status = relive_effect_fail(system, effect->key, "the card was declined", &error);
    else /* The card may have been charged, so this is no failure. The key makes it safe to ask. */
        status = relive_effect_retry(system, effect->key, RETRY_MS, *answer ? answer : "no answer",
                                     &error);
    if (status != RELIVE_OK)
        fprintf(stderr, "shop: %s\n", error.message);
}
