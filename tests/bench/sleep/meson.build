bench_programs += executable('relive', 'relive.c',
  dependencies: [bench_bank, relive, dependency('threads')],
)
