# Other folders' tests, unchanged, on PostgreSQL. Each is called on_postgres_NAME.

# The arguments of each: see in_place.c. Of the runtime's tests, these are the bank and those that
# stand for faults known from other event stores.
unchanged_unit_tests = {
  'journal_cases': [],
  'journal_filters': [],
  'journal_limits': [],
  'journal_schemas': [],
  'journal_threads': [],
  'journal_damage': [
    '--but',
    # It wants the error in the very words of the store in memory.
    'damage_stands_in_the_place_of_its_events_only',
  ],
  'agenda_cases': [
    '--but',
    # It wants a commit of unknown outcome unseen until reopening; a server shows what it has kept.
    'a_failed_commit_shows_only_if_reopening_finds_it',
    # It is about LMDB's ring.
    'a_move_that_fails_loses_no_change',
  ],
  # The others are about LMDB's files.
  'agenda_live': ['threads_see_whole_turns_and_all_that_have_returned'],
  'snapshot_cases': [],
  'snapshotter': [],
  'recovery_replay': [],
  'recovery_trim': [
    '--but',
    # Its history fits in one read, so the trim cannot overtake the replay.
    'a_replay_that_a_trim_overtakes_gets_the_right_state',
  ],
  'recovery_upcast': [],
  'recovery_verify': [],
  'recovery_versions': [],
  'recovery_live': [
    '--but',
    # It allows one state's size in growth, and tables grow by more. ../test_room.c stands for it.
    'a_thousand_snapshots_do_not_fill_the_disk',
    # It writes into data.mdb. durable_waking has the same for any back end.
    'a_flipped_bit_in_a_needed_snapshot_stops_that_actor_alone',
  ],
  'core_restart': ['a_restart_during_replay_applies_each_event_once'],
  'durable_bank': [
    '--but',
    # It wants no thread, and a lease is kept on one.
    'the_books_balance_on_one_thread_over_memory',
  ],
  'durable_gate': [
    '--but',
    # Under a lease, every read waits for the writer to check the epochs.
    'a_read_with_nothing_in_flight_needs_no_writer',
  ],
  'durable_releases': [],
  'durable_rollback': [],
  'durable_turns': [],
  'durable_waking': [],
  'projections_threads': [],
  'retention_sweep': ['a_thousand_snapshots_leave_two_and_the_events_between'],
  'sleep_threads': ['sleep_that_races_10000_slow_increments_loses_none'],
}

in_place = static_library('in_place', 'in_place.c', dependencies: test_support)
in_place_arguments = []
foreach name : [
  'main',
  '_cmocka_run_group_tests',
  'scratch_create',
  'rl_memory_open',
  'rl_memory_store_commits',
  'rl_memory_store_crash',
  'rl_memory_store_create',
  'rl_memory_store_damage_record',
  'rl_memory_store_damage_snapshot',
  'rl_memory_store_fail_commit',
  'rl_memory_store_free',
]
  in_place_arguments += '-Wl,--wrap=' + name
endforeach

foreach unit : unit_tests
  if unit['name'] not in unchanged_unit_tests
    continue
  endif
  libraries = [test_support]
  foreach each : unit.get('dependencies', [])
    libraries += each.partial_dependency(links: true, link_args: true)
  endforeach
  program = executable('test_on_postgres_' + unit['name'],
    objects: unit_programs[unit['name']].extract_all_objects(recursive: false),
    link_whole: in_place,
    link_args: in_place_arguments,
    dependencies: libraries,
  )
  test('on_postgres_' + unit['name'], python,
    args: [beside_postgres, program, unchanged_unit_tests[unit['name']]],
    env: {'CMOCKA_MESSAGE_OUTPUT': 'TAP'},
    suite: ['postgres', 'on_postgres'],
    timeout: 600,
  )
endforeach

# The file of each, and its cases unless it is all of them. StoreTest makes the store a URL.
foreach name, arguments : {
  'crash_transfers': files('../../crash/test_transfers.py'),
  'crash_poison': files('../../crash/test_poison.py'),
  'cli_erase': [files('../../cli/test_erase.py'), 'test_importing_again_brings_nobody_back'],
}
  test('on_postgres_' + name, python,
    args: [beside_postgres, python.full_path(), files('../../tools/tap.py'), arguments],
    env: command_environment + {
      'RELIVE_TEST_STORES': 'postgres',
      'RELIVE_POISON_PLUGIN': poison_plugin.full_path(),
    },
    depends: command_programs + [poison_plugin],
    protocol: 'tap',
    suite: ['postgres', 'on_postgres'],
    timeout: 900,
  )
endforeach
