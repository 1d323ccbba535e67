sources += files(
  'change.c',
  'read.c',
  'sieve.c',
  'span.c',
  'tree.c',
)
