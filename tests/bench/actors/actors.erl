%% The work of candidate.h on Erlang's bare processes, driven and checked as main.c does it.
-module(actors).
-export([main/1, keep/1]).

-define(SENDERS, 100).
-define(IDLE_WAVE, 1000).
-define(PATIENCE_MS, 300000).

main([Row, Count]) ->
    try
        io:format("ready~n"),
        serve(list_to_atom(Row), list_to_integer(Count), erlang:system_info(process_count)),
        halt(0)
    catch _:Reason ->
        io:format(standard_error, "actors.erl: ~p~n", [Reason]),
        halt(1)
    end.

serve(Row, Count, DueAlive) ->
    case io:get_line("") of
        eof ->
            wait_for_ends(DueAlive, now_ms() + ?PATIENCE_MS);
        Line ->
            Start = now_ms(),
            {Batches, Alive} = run(Row, Count, Start + 1000 * seconds(Line), 1, DueAlive),
            Done = Batches * case Row of 'ping-pong' -> 2 * Count; _ -> Count end,
            io:format("{\"value\":~.1f}~n", [1000 * Done / (now_ms() - Start)]),
            serve(Row, Count, Alive)
    end.

seconds(Line) ->
    case string:to_float(Line) of
        {error, no_float} -> element(1, string:to_integer(Line));
        {Seconds, _} -> Seconds
    end.

now_ms() -> erlang:monotonic_time(nanosecond) / 1.0e6.

run(Row, Count, Until, Batches, DueAlive) ->
    Host = self(),
    %% Off the heap, a long queue is not copied by each garbage collection.
    Queue = case Row of 'ping-pong' -> on_heap; _ -> off_heap end,
    spawn_opt(fun() -> collector(Row, Count, Host) end, [{message_queue_data, Queue}]),
    Expected = Count * (Count + 1) div 2,
    receive
        Expected -> ok;
        Sum -> error({wrong_sum, Sum, Expected})
    after ?PATIENCE_MS -> error(no_answer)
    end,
    Alive = case Row of 'idle-memory' -> DueAlive + Count + 1; _ -> DueAlive end,
    wait_for_ends(Alive, now_ms() + ?PATIENCE_MS),
    case now_ms() < Until of
        true -> run(Row, Count, Until, Batches + 1, Alive);
        false -> {Batches, Alive}
    end.

%% It yields, since the shortest sleep, a millisecond, would count against the rate.
wait_for_ends(DueAlive, Deadline) ->
    case {erlang:system_info(process_count), now_ms() < Deadline} of
        {DueAlive, _} -> ok;
        {Alive, true} when Alive > DueAlive -> erlang:yield(), wait_for_ends(DueAlive, Deadline);
        {Alive, _} -> error({alive, Alive, DueAlive})
    end.

collector('ping-pong', Count, Host) ->
    Host ! rally(spawn(fun echo/0), 1, Count, 0);
collector(flood, Count, Host) ->
    spawn_each(fun() -> send_share(Count) end, 1, min(?SENDERS, Count)),
    Host ! collect(Count, 0);
collector(spawn, Count, Host) ->
    spawn_each(fun echo_once/0, 1, Count),
    Host ! collect(Count, 0);
collector('idle-memory', Count, Host) ->
    Host ! waves(1, Count, 0),
    receive after infinity -> ok end.

rally(Partner, Number, Count, Sum) when Number > Count ->
    Partner ! stop,
    Sum;
rally(Partner, Number, Count, Sum) ->
    Partner ! {self(), Number},
    receive Back -> rally(Partner, Number + 1, Count, Sum + Back) end.

waves(First, Count, Sum) when First > Count -> Sum;
waves(First, Count, Sum) ->
    Last = min(First + ?IDLE_WAVE - 1, Count),
    spawn_each(fun() -> keep(0) end, First, Last),
    waves(Last + 1, Count, collect(Last - First + 1, Sum)).

spawn_each(_, Number, Last) when Number > Last -> ok;
spawn_each(Actor, Number, Last) ->
    spawn(Actor) ! {self(), Number},
    spawn_each(Actor, Number + 1, Last).

collect(0, Sum) -> Sum;
collect(Left, Sum) -> receive Number -> collect(Left - 1, Sum + Number) end.

echo() ->
    receive
        {Sender, Number} -> Sender ! Number, echo();
        stop -> ok
    end.

echo_once() -> receive {Sender, Number} -> Sender ! Number end.

%% Hibernation shrinks its heap to what it holds.
keep(Kept) ->
    receive {Sender, Number} ->
        Sender ! Kept + Number,
        erlang:hibernate(?MODULE, keep, [Kept + Number])
    end.

send_share(Count) -> receive {Collector, First} -> send_share(Collector, First, Count) end.

send_share(_, Number, Count) when Number > Count -> ok;
send_share(Collector, Number, Count) ->
    Collector ! Number,
    send_share(Collector, Number + ?SENDERS, Count).
