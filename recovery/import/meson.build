sources += files(
  'cargo.c',
  'memo.c',
  'progress.c',
)
