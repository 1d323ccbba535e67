/* The same work on CAF's event-based actors. Its settings are CAF's own command-line options. */
#include "candidate.h"

// Not caf/all.hpp, which takes much longer to compile and to lint.
#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/event_based_actor.hpp>
#include <caf/scoped_actor.hpp>

namespace
{

using caf::actor;
using caf::behavior;
using caf::event_based_actor;

behavior echo()
{
    return {[](uint64_t number) { return number; }};
}

behavior echo_once(event_based_actor *self)
{
    return {[self](uint64_t number) {
        self->quit();
        return number;
    }};
}

behavior keep()
{
    return {[kept = uint64_t{0}](uint64_t number) mutable { return kept += number; }};
}

behavior send_share(event_based_actor *self, uint64_t count)
{
    return {[self, count](uint64_t first) {
        auto collector = caf::actor_cast<actor>(self->current_sender());
        for (uint64_t number = first; number <= count; number += SENDERS)
            self->send(collector, number);
        self->quit();
    }};
}

class collector : public event_based_actor
{
  public:
    collector(caf::actor_config &config, enum row row, uint64_t count, actor host)
        : event_based_actor(config), row(row), count(count), host(std::move(host))
    {
    }

    behavior make_behavior() override
    {
        if (row == IDLE_MEMORY)
            held.reserve(count);
        spawn_more();
        return {[this](uint64_t number) { collect(number); }};
    }

  private:
    // With lazy_init an actor is first scheduled by its message, which saves a turn.
    actor spawn_one()
    {
        if (row == FLOOD)
            return spawn<caf::lazy_init>(send_share, count);
        if (row == SPAWN)
            return spawn<caf::lazy_init>(echo_once);
        held.push_back(spawn<caf::lazy_init>(row == PING_PONG ? echo : keep));
        return held.back();
    }

    void spawn_more()
    {
        for (uint64_t left = actors_at_once(row, count); left > 0 && spawned < count; left--)
            send(spawn_one(), ++spawned);
    }

    void collect(uint64_t number)
    {
        sum += number;
        if (++received == count) {
            send(host, sum);
            if (row != IDLE_MEMORY)
                quit();
        } else if (row == PING_PONG) {
            send(held.back(), received + 1);
        } else if (row == IDLE_MEMORY && received == spawned) {
            spawn_more();
        }
    }

    void on_exit() override
    {
        held.clear();
    }

    enum row row;
    uint64_t count;
    actor host;
    std::vector<actor> held; // CAF ends an actor that nobody refers to
    uint64_t spawned = 0;
    uint64_t received = 0;
    uint64_t sum = 0;
};

} // namespace

struct candidate {
    explicit candidate(caf::actor_system_config &config) : system(config), host(system)
    {
    }

    caf::actor_system system;
    caf::scoped_actor host;
    std::vector<actor> idle_collectors;
};

struct candidate *candidate_open(char **settings)
{
    static caf::actor_system_config config;
    std::vector<std::string> arguments;
    while (*settings)
        arguments.emplace_back(*settings++);
    if (config.parse(arguments) || config.cli_helptext_printed || !config.remainder.empty())
        die("CAF does not take these settings");
    return new candidate(config);
}

uint64_t candidate_run_batch(struct candidate *candidate, enum row row, uint64_t count)
{
    actor running = candidate->system.spawn<collector>(row, count, actor{candidate->host});
    if (row == IDLE_MEMORY)
        candidate->idle_collectors.push_back(running);
    uint64_t sum = 0;
    candidate->host->receive([&sum](uint64_t number) { sum = number; },
                             caf::after(std::chrono::seconds(PATIENCE_SECONDS)) >>
                                 [] { die("the collector never answered"); });
    return sum;
}

uint64_t candidate_live_actors(struct candidate *candidate)
{
    return candidate->system.registry().running();
}
