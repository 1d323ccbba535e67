sources += files(
  'cargo.c',
  'import.c',
  'mapping.c',
  'memo.c',
  'progress.c',
)
