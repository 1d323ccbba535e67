/* The probe's hooks, props and kinds. */
#include "tests/runtime/core/probe.h"

struct play play;

struct role *role(const char *name)
{
    for (size_t i = 0; i < play.role_count; i++)
        if (strcmp(play.roles[i].name, name) == 0)
            return &play.roles[i];
    assert_true(play.role_count < MAX_ROLES);
    struct role *added = &play.roles[play.role_count++];
    *added = (struct role){.flavour = PLAIN,
                           .rules = {RELIVE_SUPERVISION_INIT},
                           .policy = {RELIVE_MAILBOX_POLICY_INIT}};
    snprintf(added->name, sizeof added->name, "%s", name);
    return added;
}

static struct role *role_of(const relive_turn *turn)
{
    if (!relive_parent(turn).id)
        return role("p");
    const char *name = relive_name(turn), *slash = strchr(name, '/');
    return role(slash ? slash + 1 : name);
}

static const char *name_of(relive_ref actor)
{
    for (size_t i = 0; i < play.role_count; i++)
        if (actor.id && play.roles[i].ref.id == actor.id)
            return play.roles[i].name;
    return "-";
}

void note(relive_turn *turn, const char *format, ...)
{
    assert_true(play.note_count < MAX_NOTES);
    char *text = play.notes[play.note_count++];
    size_t used = (size_t)snprintf(text, TEXT_BYTES, "%s:", role_of(turn)->name);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + used, TEXT_BYTES - used, format, arguments);
    va_end(arguments);
}

/* Without allocating, so that it works when memory does not. */
static const char *read_text(const relive_message *message, char text[TEXT_BYTES])
{
    size_t size;
    const char *data = relive_message_data(message, &size);
    snprintf(text, TEXT_BYTES, "%.*s", message ? (int)size : 1, message ? data : "-");
    return text;
}

relive_status probe_receive(relive_turn *turn, void *state, const relive_message *message)
{
    const struct context *context = state;
    const relive_answer *answer = relive_turn_answer(turn);
    const relive_dead_letter *letter = relive_turn_dead_letter(turn);
    char text[TEXT_BYTES];
    if (read_text(message, text)[0] != '!' && context->is_stashing)
        return relive_stash(turn);
    if (answer) {
        note(turn, "answer(%d,%s,%s)", (int)answer->tag, relive_status_name(answer->status),
             read_text(answer->reply, text));
    } else if (letter) {
        bool is_script = relive_message_is(letter->message, "script");
        note(turn, "dead(%s,%s,%s>%s)",
             is_script ? read_text(letter->message, text) : relive_message_type(letter->message),
             relive_status_name(letter->reason), name_of(letter->sender), name_of(letter->to));
    } else if (relive_message_is(message, RELIVE_TERMINATED)) {
        if (role_of(turn)->ignores_notices)
            return relive_unhandled(turn);
        note(turn, "ended(%s)", name_of(relive_turn_terminated(turn)));
    } else if (relive_message_is(message, RELIVE_RECEIVE_TIMEOUT)) {
        note(turn, "silence");
    } else {
        return run_script(turn, text + (text[0] == '!'));
    }
    return RELIVE_OK;
}

static relive_status hook(relive_turn *turn, const char *name, const char *text)
{
    if (role_of(turn) != role("p"))
        note(turn, "%s", name);
    return text ? run_script(turn, text) : RELIVE_OK;
}

static void keep_failure(const relive_failure *failure)
{
    snprintf(play.failure, sizeof play.failure, "%s %d %s %s", failure->path, failure->cause,
             failure->message_type ? failure->message_type
             : failure->starting   ? "starting"
                                   : "-",
             failure->text);
}

static relive_status pre_start(relive_turn *turn, void *context)
{
    (void)context;
    role_of(turn)->ref = relive_self(turn);
    return hook(turn, "start", role_of(turn)->pre_start);
}

static relive_status post_stop(relive_turn *turn, void *context)
{
    (void)context;
    return hook(turn, "stop", role_of(turn)->post_stop);
}

static relive_status pre_restart(relive_turn *turn, void *context, const relive_failure *failure,
                                 const relive_message *message)
{
    (void)context;
    keep_failure(failure);
    read_text(message, play.failed_on);
    return hook(turn, "pre_restart", role_of(turn)->pre_restart);
}

static relive_status post_restart(relive_turn *turn, void *context, const relive_failure *failure)
{
    (void)context;
    keep_failure(failure);
    return hook(turn, "post_restart", role_of(turn)->post_restart);
}

static relive_status recovered(relive_turn *turn, void *context)
{
    (void)context;
    return hook(turn, "recovered", role_of(turn)->recovered);
}

static void release(void *context)
{
    (void)context;
    play.instances++;
}

relive_directive probe_decider(relive_turn *turn, void *context, relive_ref child,
                               const relive_failure *failure)
{
    (void)context;
    keep_failure(failure);
    note(turn, "decide(%s)", name_of(child));
    if (role_of(turn)->deciding)
        run_script(turn, role_of(turn)->deciding);
    return role_of(turn)->directive;
}

static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    (void)state;
    return probe_receive(turn, relive_context(turn), command);
}

static relive_status decide_bulk(const void *state, const relive_item *items, size_t count)
{
    note(items[0].turn, "batch(%zu)", count);
    for (size_t i = 0; i < count; i++) {
        relive_status status = decide(items[i].turn, state, items[i].message);
        if (status != RELIVE_OK && role_of(items[i].turn)->returns_early)
            return status;
    }
    return RELIVE_OK;
}

static relive_status receive_bulk(void *state, const relive_item *items, size_t count)
{
    return decide_bulk(state, items, count);
}

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    (void)event;
    ++*(int *)state;
    if (play.applies_until_failure && --play.applies_until_failure == 0)
        return relive_edit_fail(edit, "half applied");
    return RELIVE_OK;
}

relive_props props_of(struct role *role)
{
    if (role->flavour != PLAIN)
        return (relive_props){RELIVE_PROPS_INIT, .kind = &role->kind};
    return (relive_props){RELIVE_PROPS_INIT,
                          .receive = role->batch_size ? NULL : probe_receive,
                          .receive_bulk = role->batch_size ? receive_bulk : NULL,
                          .batch_size = role->batch_size,
                          .mailbox_policy = &role->policy,
                          .state_size = sizeof(struct context),
                          .pre_start = pre_start,
                          .post_stop = post_stop,
                          .pre_restart = role->pre_restart ? pre_restart : NULL,
                          .post_restart = role->post_restart ? post_restart : NULL,
                          .release = release,
                          .supervision = &role->rules,
                          .mailbox_capacity = role->mailbox_capacity,
                          .stash_capacity = role->stash_capacity};
}

static relive_kind kind_of(const struct role *own)
{
    static const char *const events[] = {"added", NULL};
    return (relive_kind){RELIVE_KIND_INIT,
                         .name = own->name,
                         .state_size = sizeof(int),
                         .raw_events = events,
                         .decide = own->batch_size ? NULL : decide,
                         .decide_bulk = own->batch_size ? decide_bulk : NULL,
                         .batch_size = own->batch_size,
                         .mailbox_policy = &own->policy,
                         .apply = apply,
                         .context_size = sizeof(struct context),
                         .mailbox_capacity = own->mailbox_capacity,
                         .stash_capacity = own->stash_capacity,
                         .spawned = own->flavour == SPAWNED,
                         .guardian = own->flavour == WOKEN ? &role("p")->rules : NULL,
                         .supervision = &own->rules,
                         .pre_start = pre_start,
                         .post_stop = post_stop,
                         .pre_restart = own->pre_restart ? pre_restart : NULL,
                         .post_restart = own->post_restart ? post_restart : NULL,
                         .release_context = release,
                         .recovered = own->recovered ? recovered : NULL};
}

/* Each spawned role has a kind of its own. Woken ones share the first's, and so are siblings. */
static void open_system(void)
{
    const struct role *first_woken = NULL;
    size_t count = 0;
    for (size_t i = 0; i < play.role_count; i++) {
        struct role *each = &play.roles[i];
        if (each->flavour == WOKEN && !first_woken)
            first_woken = each;
        const struct role *owner = each->flavour == WOKEN ? first_woken : each;
        char name[sizeof each->durable_name];
        snprintf(name, sizeof name, "%s/%s", owner->name, each->name);
        memcpy(each->durable_name, name, sizeof name);
        if (each->flavour != PLAIN && owner == each) {
            each->kind = kind_of(each);
            play.kinds[count++] = &each->kind;
        }
    }
    rig_open(&play.rig, count ? play.kinds : NULL);
}

const char *spawn_name_of(const struct role *role)
{
    return role->flavour == PLAIN ? role->name : role->durable_name;
}

void spawn_on_top(const char *name)
{
    relive_error error;
    const relive_props props = props_of(role(name));
    const relive_spawn_options options = {RELIVE_SPAWN_OPTIONS_INIT,
                                          .name = spawn_name_of(role(name))};
    assert_ok(relive_spawn(play.rig.system, &props, &options, &role(name)->ref, &error));
}

void open_with(const char *subjects)
{
    char name[16], text[TEXT_BYTES];
    int size;
    for (const char *at = subjects; sscanf(at, "%15s%n", name, &size) == 1; at += size)
        role(name)->flavour = play.flavour;
    open_system();
    if (play.flavour != WOKEN)
        spawn_on_top("p");
    for (const char *at = subjects; sscanf(at, "%15s%n", name, &size) == 1; at += size) {
        snprintf(text, sizeof text, "spawn %s", name);
        tell(play.flavour == WOKEN ? name : "p", play.flavour == WOKEN ? "" : text);
    }
    rig_settle(&play.rig);
}

void begin_with(const char *subjects)
{
    open_with(subjects);
    forget_notes();
}
