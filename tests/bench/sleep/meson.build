bench_programs += executable('relive', 'relive.c', ledger_proto,
  include_directories: include_directories('../durable'),
  dependencies: [bench_shared, relive, dependency('threads')],
)
