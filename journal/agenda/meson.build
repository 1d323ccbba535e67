sources += files(
  'change.c',
  'read.c',
  'span.c',
  'tree.c',
)
