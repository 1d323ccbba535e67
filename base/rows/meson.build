sources += files(
  'cells.c',
  'csv.c',
  'input.c',
  'layout.c',
  'names.c',
  'objects.c',
  'rows.c',
  'spelling.c',
  'times.c',
)
