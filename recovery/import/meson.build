sources += files(
  'cargo.c',
  'import.c',
  'intake.c',
  'mapping.c',
  'memo.c',
  'progress.c',
)
