// A C++ host: `words STORE WORD...` counts each word durably, and prints its count.
// The state is a std::map, the kind is made of lambdas, and no exception crosses the library.
#include <relive/relive.h>

#include <iostream>
#include <map>
#include <memory>
#include <new>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace
{

using Counts = std::map<std::string, long>;

std::string bytes_of(const relive_message *message)
{
    size_t size = 0;
    const void *data = relive_message_data(message, &size);
    return {static_cast<const char *>(data), size};
}

// The payload borrows the string, so a temporary one would dangle.
relive_raw payload(const char *type, const std::string &bytes)
{
    return relive_bytes(type, bytes.data(), bytes.size());
}
relive_raw payload(const char *type, std::string &&bytes) = delete;

// Each callback runs inside one of these, which turn an exception into the actor's failure.
template <class Work> relive_status guarded(relive_turn *turn, Work work) noexcept
{
    try {
        return work();
    } catch (const std::exception &thrown) {
        return relive_fail(turn, 0, "%s", thrown.what());
    } catch (...) {
        return relive_fail(turn, 0, "an unknown exception");
    }
}

template <class Work> relive_status guarded(relive_edit *edit, Work work) noexcept
{
    try {
        work();
        return RELIVE_OK;
    } catch (const std::exception &thrown) {
        return relive_edit_fail(edit, "%s", thrown.what());
    } catch (...) {
        return relive_edit_fail(edit, "an unknown exception");
    }
}

relive_status count(relive_turn *turn, const Counts &counts, const relive_message *command)
{
    if (!relive_message_is(command, "count"))
        return relive_unhandled(turn);
    const std::string word = bytes_of(command);
    if (word.empty())
        throw std::invalid_argument("the word is empty");
    if (word.find_first_of(" \t\n\v\f\r") != std::string::npos)
        return relive_reject(turn, "that is more than a word");
    const auto found = counts.find(word);
    const std::string total = std::to_string(found == counts.end() ? 1 : found->second + 1);
    const relive_raw reply = payload("total", total), event = payload("counted", word);
    relive_reply(turn, &reply.base);
    return relive_persist(turn, &event.base);
}

relive_kind make_tally()
{
    static const char *const events[] = {"counted", nullptr};
    auto kind = relive_init<relive_kind>();
    kind.name = "tally";
    kind.raw_events = events;
    kind.snapshot_every = 3;
    kind.state_size = sizeof(Counts);
    kind.init = [](relive_edit *, void *state) noexcept {
        new (state) Counts;
        return RELIVE_OK;
    };
    kind.release = [](void *state) noexcept { static_cast<Counts *>(state)->~Counts(); };
    kind.decide = [](relive_turn *turn, const void *state, const relive_message *command) noexcept {
        return guarded(turn,
                       [&] { return count(turn, *static_cast<const Counts *>(state), command); });
    };
    kind.apply = [](relive_edit *edit, void *state, const relive_message *event) noexcept {
        return guarded(edit, [&] { ++(*static_cast<Counts *>(state))[bytes_of(event)]; });
    };
    kind.save = [](relive_edit *edit, const void *state) noexcept {
        return guarded(edit, [&] {
            std::string lines;
            for (const auto &[word, total] : *static_cast<const Counts *>(state))
                lines += word + ' ' + std::to_string(total) + '\n';
            const relive_raw snapshot = payload("counts", lines);
            relive_save_as(edit, &snapshot.base);
        });
    };
    kind.load = [](relive_edit *edit, void *state, const relive_message *snapshot) noexcept {
        return guarded(edit, [&] {
            std::istringstream lines(bytes_of(snapshot));
            for (std::string word; lines >> word;)
                if (!(lines >> (*static_cast<Counts *>(state))[word]))
                    throw std::runtime_error("a word has no count");
        });
    };
    return kind;
}

struct Release {
    void operator()(relive_system *system) const
    {
        relive_close(system, nullptr);
    }
    void operator()(relive_answer *answer) const
    {
        relive_answer_free(answer);
    }
};

class Tally
{
  public:
    explicit Tally(const char *store)
    {
        const std::vector<const relive_kind *> kinds{&kind, nullptr};
        auto options = relive_init<relive_options>();
        options.store = store;
        options.kinds = kinds.data();
        relive_system *opened = nullptr;
        relive_error error;
        if (relive_open(&options, &opened, &error) != RELIVE_OK)
            throw std::runtime_error(error.message);
        system.reset(opened);
    }
    Tally(const Tally &) = delete; // the system points at `kind`
    Tally &operator=(const Tally &) = delete;

    std::string count(const std::string &word)
    {
        const relive_raw command = payload("count", word);
        relive_answer *given = nullptr;
        relive_error error;
        const relive_status status = relive_ask(system.get(), relive_to_name("tally/words"),
                                                &command.base, nullptr, &given, &error);
        const std::unique_ptr<relive_answer, Release> answer(given);
        if (status != RELIVE_OK)
            throw std::runtime_error(std::string(relive_status_name(status)) + ": " +
                                     error.message);
        return bytes_of(answer->reply);
    }

  private:
    const relive_kind kind = make_tally(); // declared first, so that it outlives the system
    std::unique_ptr<relive_system, Release> system;
};

} // namespace

int main(int argc, char **argv)
try {
    if (argc < 2)
        throw std::invalid_argument("usage: words STORE WORD...");
    Tally tally(argv[1]);
    int exit_code = 0;
    for (int i = 2; i < argc; i++)
        try {
            const std::string total = tally.count(argv[i]);
            std::cout << argv[i] << ' ' << total << std::endl;
        } catch (const std::runtime_error &refusal) {
            std::cout << refusal.what() << std::endl;
            exit_code = 1;
        }
    return exit_code;
} catch (const std::exception &thrown) {
    std::cerr << thrown.what() << '\n';
    return 1;
}
