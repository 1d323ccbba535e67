sources += files(
  'allocator.c',
  'arena.c',
  'buffer.c',
  'error.c',
  'executor.c',
  'hash.c',
  'host.c',
  'manual_host.c',
  'options.c',
  'table.c',
)
