sources += files(
  'compact.c',
  'operation.c',
)
